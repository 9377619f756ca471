#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct MaxPool2dBackward : MaxPoolingBackward<2> {
  static constexpr auto kOp = "aten::max_pool2d_with_indices_backward";
};

}  // namespace

CARDLESS_EXPORT(MaxPool2dBackward);

}  // namespace cardless
