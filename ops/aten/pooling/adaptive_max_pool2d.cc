#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct AdaptiveMaxPool2d : AdaptiveMaxPooling<2> {
  static constexpr auto kOp = "aten::adaptive_max_pool2d";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveMaxPool2d);

}  // namespace cardless
