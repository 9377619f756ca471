#include "ops/aten/pooling/averaging.h"

namespace cardless {
namespace {

struct AvgPool2d : AveragePooling<2> {
  static constexpr auto kOp = "aten::avg_pool2d";
};

}  // namespace

CARDLESS_EXPORT(AvgPool2d);

}  // namespace cardless
