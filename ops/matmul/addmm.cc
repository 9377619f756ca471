#include "ops/matmul/product.h"

namespace cardless {
namespace {

struct Addmm : ScaledProduct<2> {
  static constexpr auto kOp = "aten::addmm";
};

}  // namespace

CARDLESS_EXPORT(Addmm);

}  // namespace cardless
