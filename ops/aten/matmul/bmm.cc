#include "ops/aten/matmul/product.h"

namespace cardless {
namespace {

struct Bmm : Product<3> {
  static constexpr auto kOp = "aten::bmm";
};

struct BmmInDtype : ProductInDtype<3> {
  static constexpr auto kOp = "aten::bmm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Bmm, BmmInDtype);

}  // namespace cardless
