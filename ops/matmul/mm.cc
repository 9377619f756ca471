#include "ops/matmul/product.h"

namespace cardless {
namespace {

struct Mm : Product<2> {
  static constexpr auto kOp = "aten::mm";
};

}  // namespace

CARDLESS_EXPORT(Mm);

}  // namespace cardless
