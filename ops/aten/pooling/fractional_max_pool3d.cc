#include "ops/aten/pooling/fractional.h"

namespace cardless {
namespace {

struct FractionalMaxPool3d : FractionalMaxPooling<3> {
  static constexpr auto kOp = "aten::fractional_max_pool3d";
};

}  // namespace

CARDLESS_EXPORT(FractionalMaxPool3d);

}  // namespace cardless
