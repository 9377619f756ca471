#include "ops/aten/selection/bounds.h"

namespace cardless {
namespace {

struct ClampMin {
  static constexpr auto kOp = "aten::clamp_min aten::clamp_min.Tensor";
  static Tensor Plan(Call call, Tensor self, Value min) {
    return Bound<AtLeast>(call, self, min);
  }
};

}  // namespace

CARDLESS_EXPORT(ClampMin);

}  // namespace cardless
