#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct AdaptiveMaxPool3dBackward : AdaptiveMaxPoolingBackward<3> {
  static constexpr auto kOp = "aten::adaptive_max_pool3d_backward";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveMaxPool3dBackward);

}  // namespace cardless
