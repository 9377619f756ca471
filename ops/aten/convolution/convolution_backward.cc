#include <array>
#include <cstdint>

#include "core/plugin/reduction.h"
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

    std::array<Tensor, 3> results;
    if (in.output_mask[0] != 0) {
      results[0] = geometry.Result(0, dtype, in.input.sizes());
      in.transposed
          ? geometry.Convolve(results[0], in.grad_output, in.weight, {})
          : geometry.ConvolveTransposed(results[0], in.grad_output, in.weight,
                                        {});
    }
    if (in.output_mask[1] != 0) {
      results[1] = geometry.Result(1, dtype, in.weight.sizes());
      in.transposed
          ? geometry.WeightGradient(results[1], in.grad_output, in.input)
          : geometry.WeightGradient(results[1], in.input, in.grad_output);
    }
    if (in.output_mask[2] != 0) {
      results[2] = call.Result(2, dtype, {in.grad_output.size(1)});
      Reduce<Summation<kFloats>>(call, geometry.AlongChannels(results[2]),
                                 dtype, {in.grad_output});
    }
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(ConvolutionBackward);

}  // namespace cardless
