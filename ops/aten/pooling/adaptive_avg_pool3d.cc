#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AdaptiveAvgPool3d : AdaptiveAveragePooling<3> {
  static constexpr auto kOp =
      "aten::_adaptive_avg_pool3d aten::adaptive_avg_pool3d.out";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveAvgPool3d);

}  // namespace cardless
