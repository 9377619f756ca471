

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// These operators are CPU backends of convolution, which a program can also
// call directly.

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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Shape, kernel_size);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Shape, stride);
    CARDLESS_ARGUMENT(Shape, padding);
    CARDLESS_ARGUMENT(Shape, output_padding);
    CARDLESS_ARGUMENT(Shape, dilation);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    call.Check(
        in.weight.rank() >= 2 && in.weight.sizes().From(2) == in.kernel_size,
        "a kernel_size of ", in.kernel_size, " does not fit a weight of shape ",
        in.weight.sizes());
    const bool is_batched = in.self.rank() == in.weight.rank();
    return Invoke(call, "aten::convolution",
                  is_batched ? in.self : in.self.Unsqueeze(0), in.weight,
                  in.bias, in.stride, in.padding, in.dilation, true,
                  in.output_padding, 1);
  }
};

}  // namespace

CARDLESS_EXPORT(NnpackConvolution, SlowTransposedConvolution);

}  // namespace cardless
