#include "ops/aten/matmul/product.h"

namespace cardless {
namespace {

struct Mm : Product<2> {
  static constexpr auto kOp = "aten::mm";
};

struct MmInDtype : ProductInDtype<2> {
  static constexpr auto kOp = "aten::mm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Mm, MmInDtype);

}  // namespace cardless
