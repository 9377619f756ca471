#include "ops/aten/reduction/logical.h"

namespace cardless {
namespace {

struct All : OverAll<Logical</*kAll=*/true>> {
  static constexpr auto kOp = "aten::all";
};

struct AllAlongDim : AlongOne<Logical</*kAll=*/true>> {
  static constexpr auto kOp = "aten::all.dim";
};

}  // namespace

CARDLESS_EXPORT(All, AllAlongDim);

}  // namespace cardless
