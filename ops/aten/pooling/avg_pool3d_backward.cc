#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AvgPool3dBackward : AveragePoolingBackward<3> {
  static constexpr auto kOp = "aten::avg_pool3d_backward";
};

}  // namespace

CARDLESS_EXPORT(AvgPool3dBackward);

}  // namespace cardless
