#include "ops/aten/pooling/unpooling.h"

namespace cardless {
namespace {

struct MaxUnpool2d {
  static constexpr auto kOp = "aten::max_unpool2d";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, Tensor indices,
                     const Shape& output_size) {
    return Unpool(call, self, 2, indices, output_size);
  }
};

}  // namespace

CARDLESS_EXPORT(MaxUnpool2d);

}  // namespace cardless
