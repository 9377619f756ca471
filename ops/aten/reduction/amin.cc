#include "ops/aten/reduction/plans.h"

namespace cardless {
namespace {

struct Amin : Extremum<Least<kAnyDtype>> {
  static constexpr auto kOp = "aten::amin";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(Amin);

}  // namespace cardless
