#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct MaxPool2d : MaxPooling<2> {
  static constexpr auto kOp = "aten::max_pool2d_with_indices";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(MaxPool2d);

}  // namespace cardless
