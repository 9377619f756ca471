#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AvgPool3d : AveragePooling<3> {
  static constexpr auto kOp = "aten::avg_pool3d";
};

}  // namespace

CARDLESS_EXPORT(AvgPool3d);

}  // namespace cardless
