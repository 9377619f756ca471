#include "ops/aten/selection/bounds.h"

namespace cardless {
namespace {

struct ClampMax {
  static constexpr auto kOp = "aten::clamp_max aten::clamp_max.Tensor";
  static Tensor Plan(Call call, Tensor self, Value max) {
    return Bound<AtMost>(call, self, max);
  }
};

}  // namespace

CARDLESS_EXPORT(ClampMax);

}  // namespace cardless
