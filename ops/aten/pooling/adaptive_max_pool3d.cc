#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct AdaptiveMaxPool3d : AdaptiveMaxPooling<3> {
  static constexpr auto kOp = "aten::adaptive_max_pool3d";
};

}  // namespace

CARDLESS_EXPORT(AdaptiveMaxPool3d);

}  // namespace cardless
