#include "ops/aten/reduction/plans.h"

namespace cardless {
namespace {

struct Amax : Extremum<Greatest<kAnyDtype>> {
  static constexpr auto kOp = "aten::amax";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(Amax);

}  // namespace cardless
