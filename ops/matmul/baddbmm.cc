#include "ops/matmul/product.h"

namespace cardless {
namespace {

struct Baddbmm : ScaledProduct<3> {
  static constexpr auto kOp = "aten::baddbmm";
};

}  // namespace

CARDLESS_EXPORT(Baddbmm);

}  // namespace cardless
