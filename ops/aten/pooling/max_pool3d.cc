#include "ops/aten/pooling/max_pooling.h"

namespace cardless {
namespace {

struct MaxPool3d : MaxPooling<3> {
  static constexpr auto kOp = "aten::max_pool3d_with_indices";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(MaxPool3d);

}  // namespace cardless
