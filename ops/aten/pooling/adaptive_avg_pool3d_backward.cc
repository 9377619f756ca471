#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AdaptiveAvgPool3dBackward : AdaptiveAveragePoolingBackward<3> {
  static constexpr auto kOp =
      "aten::_adaptive_avg_pool3d_backward "
      "aten::adaptive_avg_pool3d_backward.grad_input";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveAvgPool3dBackward);

}  // namespace cardless
