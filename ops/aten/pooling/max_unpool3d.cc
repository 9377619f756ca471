#include <cstdint>

#include "ops/aten/pooling/unpooling.h"

namespace cardless {
namespace {

struct MaxUnpool3d {
  static constexpr auto kOp = "aten::max_unpool3d";
  static constexpr bool kOnlyMoves = true;
  // The indices fully determine the result, so the stride and the padding are
  // only checked.
  static Tensor Plan(Call call, Tensor self, Tensor indices,
                     const Shape& output_size, const Shape& stride,
                     const Shape& padding) {
    CheckLength(call, "stride", stride, 3);
    CheckLength(call, "padding", padding, 3);
    for (const int64_t step : stride) {
      call.Check(step > 0, "strides should be greater than zero, but got ",
                 stride);
    }
    return Unpool(call, self, 3, indices, output_size);
  }
};

}  // namespace

CARDLESS_EXPORT(MaxUnpool3d);

}  // namespace cardless
