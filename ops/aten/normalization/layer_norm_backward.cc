#include <array>

#include "ops/aten/normalization/standardize_backward.h"
#include "ops/lib/common/list_length.h"
#include "ops/lib/normalization/trailing.h"

namespace cardless {
namespace {

struct LayerNormBackward {
  static constexpr auto kOp = "aten::native_layer_norm_backward";
  static std::array<Tensor, 3> Plan(Call call, Tensor grad, Tensor input,
                                    const Shape& sizes, Tensor mean,
                                    Tensor rstd, Tensor weight, Tensor bias,
                                    const Shape& wanted) {
    CheckLength(call, "output_mask", wanted, 3);
    const Trailing trailing(call, input, sizes);
    call.CheckShape("grad_out", grad, input.sizes());
    call.CheckShape("mean", mean, trailing.RowSizes());
    call.CheckShape("rstd", rstd, trailing.RowSizes());
    std::array<Tensor, 3> results;
    if (wanted[0] != 0)
      results[0] = call.Result(0, input.dtype(), input.sizes());
    if (wanted[1] != 0 && weight)
      results[1] = call.Result(1, weight.dtype(), sizes);
    if (wanted[2] != 0 && bias)
      results[2] = call.Result(2, bias.dtype(), sizes);
    StandardizeBackward(call,
                        {results[0], trailing.Broadcast("weight", results[1]),
                         trailing.Broadcast("bias", results[2])},
                        grad, input, mean, rstd,
                        trailing.Broadcast("weight", weight));
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(LayerNormBackward);

}  // namespace cardless
