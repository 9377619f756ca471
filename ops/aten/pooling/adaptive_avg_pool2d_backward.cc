#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AdaptiveAvgPool2dBackward : AdaptiveAveragePoolingBackward<2> {
  static constexpr auto kOp = "aten::_adaptive_avg_pool2d_backward";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveAvgPool2dBackward);

}  // namespace cardless
