#include "ops/aten/pooling/fractional.h"

namespace cardless {
namespace {

struct FractionalMaxPool2dBackward : FractionalMaxPoolingBackward<2> {
  static constexpr auto kOp = "aten::fractional_max_pool2d_backward";
};

}  // namespace

CARDLESS_EXPORT(FractionalMaxPool2dBackward);

}  // namespace cardless
