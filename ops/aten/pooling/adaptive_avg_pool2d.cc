#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AdaptiveAvgPool2d : AdaptiveAveragePooling<2> {
  static constexpr auto kOp =
      "aten::_adaptive_avg_pool2d aten::adaptive_avg_pool2d.out";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveAvgPool2d);

}  // namespace cardless
