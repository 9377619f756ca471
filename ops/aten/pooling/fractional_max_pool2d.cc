#include "ops/aten/pooling/fractional.h"

namespace cardless {
namespace {

struct FractionalMaxPool2d : FractionalMaxPooling<2> {
  static constexpr auto kOp = "aten::fractional_max_pool2d";
};

}  // namespace

CARDLESS_EXPORT(FractionalMaxPool2d);

}  // namespace cardless
