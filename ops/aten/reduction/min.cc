#include "ops/aten/reduction/plans.h"
#include "ops/aten/reduction/positions.h"

namespace cardless {
namespace {

struct MinOfAll : OverAll<Extremum<Least<kAnyDtype>>> {
  static constexpr auto kOp = "aten::min";
  static constexpr bool kOnlyMoves = true;
};

struct MinAlongDim : ExtremumWithIndex</*kGreatest=*/false> {
  static constexpr auto kOp = "aten::min.dim";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(MinOfAll, MinAlongDim);

}  // namespace cardless
