#include "ops/aten/pooling/fractional.h"

namespace cardless {
namespace {

struct FractionalMaxPool3dBackward : FractionalMaxPoolingBackward<3> {
  static constexpr auto kOp = "aten::fractional_max_pool3d_backward";
};

}  // namespace

CARDLESS_EXPORT(FractionalMaxPool3dBackward);

}  // namespace cardless
