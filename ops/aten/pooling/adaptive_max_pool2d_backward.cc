#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct AdaptiveMaxPool2dBackward : AdaptiveMaxPoolingBackward<2> {
  static constexpr auto kOp = "aten::adaptive_max_pool2d_backward";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveMaxPool2dBackward);

}  // namespace cardless
