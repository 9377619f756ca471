#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "ops/aten/convolution/convolver.h"
#include "ops/aten/convolution/geometry.h"
#include "ops/lib/common/list_length.h"

namespace cardless {
namespace {

struct ConvolutionBackward {
  static constexpr auto kOp = "aten::convolution_backward";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    // The shape of `grad_output` already gives the size of the bias.
    CARDLESS_ARGUMENT(Shape, bias_sizes);
    CARDLESS_ARGUMENT(Shape, stride);
    CARDLESS_ARGUMENT(Shape, padding);
    CARDLESS_ARGUMENT(Shape, dilation);
    CARDLESS_ARGUMENT(bool, transposed);
    CARDLESS_ARGUMENT(Shape, output_padding);
    CARDLESS_ARGUMENT(int64_t, groups);
    CARDLESS_ARGUMENT(Shape, output_mask);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    CheckLength(call, "output_mask", in.output_mask, 3);
    const Geometry geometry(call, in.input, in.weight, in.stride, in.padding,
                            in.dilation, in.transposed, in.output_padding,
                            in.groups);
    call.CheckShape("grad_output", in.grad_output, geometry.output_sizes());
    call.CheckSameDtype(in.input, in.grad_output);
    const Dtype dtype = in.input.dtype();

    const Convolver convolver(call, geometry);
    // The order of a sum follows the layout. The gradient of `sum()` is
    // broadcast in eager mode and dense once traced, and the two have to agree.
    const Shape strides = in.grad_output.strides();
    const bool is_broadcast = std::ranges::count(strides, 0) > 0;
    const Tensor grad = geometry.As3D(
        is_broadcast ? Contiguous(call, in.grad_output) : in.grad_output);
    std::array<Tensor, 3> results;
    if (in.output_mask[0] != 0) {
      results[0] = geometry.Result(0, dtype, in.input.sizes());
      const Tensor to = geometry.As3D(results[0]);
      const Tensor weight = geometry.As3D(in.weight);
      in.transposed ? convolver.Convolve(to, grad, weight, {})
                    : convolver.ConvolveTransposed(to, grad, weight, {});
    }
    // The bias's gradient is computed with the weight's where it can be.
    Tensor sums;
    if (in.output_mask[2] != 0)
      sums = results[2] = call.Result(2, dtype, {grad.size(1)});
    if (in.output_mask[1] != 0) {
      results[1] = geometry.Result(1, dtype, in.weight.sizes());
      const Tensor to = geometry.As3D(results[1]);
      const Tensor input = geometry.As3D(in.input);
      in.transposed
          ? convolver.WeightGradient(to, grad, input, {})
          : convolver.WeightGradient(to, input, grad, std::exchange(sums, {}));
    }
    if (sums) convolver.SumChannels(sums, grad);
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(ConvolutionBackward);

}  // namespace cardless
