#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct MaxPool3dBackward : MaxPoolingBackward<3> {
  static constexpr auto kOp = "aten::max_pool3d_with_indices_backward";
};

}  // namespace

CARDLESS_EXPORT(MaxPool3dBackward);

}  // namespace cardless
