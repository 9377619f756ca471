#include "ops/aten/reduction/logical.h"

namespace cardless {
namespace {

struct Any : OverAll<Logical</*kAll=*/false>> {
  static constexpr auto kOp = "aten::any";
};

struct AnyAlongDim : AlongOne<Logical</*kAll=*/false>> {
  static constexpr auto kOp = "aten::any.dim";
};

}  // namespace

CARDLESS_EXPORT(Any, AnyAlongDim);

}  // namespace cardless
