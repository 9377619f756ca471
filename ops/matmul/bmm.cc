#include "ops/matmul/product.h"

namespace cardless {
namespace {

struct Bmm : Product<3> {
  static constexpr auto kOp = "aten::bmm";
};

}  // namespace

CARDLESS_EXPORT(Bmm);

}  // namespace cardless
