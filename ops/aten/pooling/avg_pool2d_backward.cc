#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AvgPool2dBackward : AveragePoolingBackward<2> {
  static constexpr auto kOp = "aten::avg_pool2d_backward";
};

}  // namespace

CARDLESS_EXPORT(AvgPool2dBackward);

}  // namespace cardless
