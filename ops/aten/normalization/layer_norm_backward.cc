#include <array>

#include "ops/lib/common/list_length.h"
#include "ops/lib/normalization/standardize_backward.h"
#include "ops/lib/normalization/trailing.h"

namespace cardless {
namespace {

struct LayerNormBackward {
  static constexpr auto kOp = "aten::native_layer_norm_backward";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_out);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Shape, normalized_shape);
    CARDLESS_ARGUMENT(Tensor, mean);
    CARDLESS_ARGUMENT(Tensor, rstd);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Shape, output_mask);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    CheckLength(call, "output_mask", in.output_mask, 3);
    const Trailing trailing(call, in.input, in.normalized_shape);
    call.CheckShape("grad_out", in.grad_out, in.input.sizes());
    call.CheckShape("mean", in.mean, trailing.RowSizes());
    call.CheckShape("rstd", in.rstd, trailing.RowSizes());
    std::array<Tensor, 3> results;
    if (in.output_mask[0] != 0)
      results[0] = call.Result(0, in.input.dtype(), in.input.sizes());
    if (in.output_mask[1] != 0 && in.weight)
      results[1] = call.Result(1, in.weight.dtype(), in.normalized_shape);
    if (in.output_mask[2] != 0 && in.bias)
      results[2] = call.Result(2, in.bias.dtype(), in.normalized_shape);
    StandardizeBackward(call,
                        {results[0], trailing.Broadcast("weight", results[1]),
                         trailing.Broadcast("bias", results[2])},
                        in.grad_out, in.input, in.mean, in.rstd,
                        trailing.Broadcast("weight", in.weight));
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(LayerNormBackward);

}  // namespace cardless
