#include "ops/aten/selection/bounds.h"

namespace cardless {
namespace {

struct Clamp {
  static constexpr auto kOp = "aten::clamp aten::clamp.Tensor";
  static Tensor Plan(Call call, Tensor self, Value min, Value max) {
    call.Check(!min.is_none() || !max.is_none(),
               "At least one of 'min' or 'max' must not be None");
    if (max.is_none()) return Bound<AtLeast>(call, self, min);
    if (min.is_none()) return Bound<AtMost>(call, self, max);
    return Bound<Between>(call, self, min, max);
  }
};

}  // namespace

CARDLESS_EXPORT(Clamp);

}  // namespace cardless
