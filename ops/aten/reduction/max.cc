#include "ops/aten/reduction/plans.h"
#include "ops/aten/reduction/positions.h"

namespace cardless {
namespace {

struct MaxOfAll : OverAll<Extremum<Greatest<kAnyDtype>>> {
  static constexpr auto kOp = "aten::max";
  static constexpr bool kOnlyMoves = true;
};

struct MaxAlongDim : ExtremumWithIndex</*kGreatest=*/true> {
  static constexpr auto kOp = "aten::max.dim";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(MaxOfAll, MaxAlongDim);

}  // namespace cardless
