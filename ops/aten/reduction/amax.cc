#include "ops/aten/reduction/plans.h"

namespace cardless {
namespace {

struct Amax : Extremum<Greatest<kAnyDtype>> {
  static constexpr auto kOp = "aten::amax";
};

}  // namespace

CARDLESS_EXPORT(Amax);

}  // namespace cardless
