

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// The CPU's ways to convolve, which a program can also call by name.

struct NnpackConvolution {
  static constexpr auto kOp = "aten::_nnpack_spatial_convolution";
  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     const Shape& padding, const Shape& stride) {
    return Invoke(call, "aten::convolution", input, weight, bias, stride,
                  padding, Shape{1}, false, Shape{0}, 1);
  }
};

struct SlowTransposedConvolution {
  static constexpr auto kOp =
      "aten::slow_conv_transpose2d aten::slow_conv_transpose3d";
  static Tensor Plan(Call call, Tensor input, Tensor weight,
                     const Shape& kernel_size, Tensor bias, const Shape& stride,
                     const Shape& padding, const Shape& output_padding,
                     const Shape& dilation) {
    call.Check(weight.rank() >= 2 && weight.sizes().From(2) == kernel_size,
               "a kernel_size of ", kernel_size,
               " does not fit a weight of shape ", weight.sizes());
    const bool is_batched = input.rank() == weight.rank();
    return Invoke(call, "aten::convolution",
                  is_batched ? input : input.Unsqueeze(0), weight, bias, stride,
                  padding, dilation, true, output_padding, 1);
  }
};

}  // namespace

CARDLESS_EXPORT(NnpackConvolution, SlowTransposedConvolution);

}  // namespace cardless
