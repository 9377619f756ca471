#include <cstdint>

#include "ops/aten/convolution/convolver.h"
#include "ops/aten/convolution/geometry.h"

namespace cardless {
namespace {

struct Convolution {
  static constexpr auto kOp = "aten::convolution";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Shape, stride);
    CARDLESS_ARGUMENT(Shape, padding);
    CARDLESS_ARGUMENT(Shape, dilation);
    CARDLESS_ARGUMENT(bool, transposed);
    CARDLESS_ARGUMENT(Shape, output_padding);
    CARDLESS_ARGUMENT(int64_t, groups);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const Geometry geometry(call, in.input, in.weight, in.stride, in.padding,
                            in.dilation, in.transposed, in.output_padding,
                            in.groups);
    if (in.bias) {
      call.CheckShape("bias", in.bias, {geometry.output_sizes()[1]});
      call.CheckSameDtype(in.input, in.bias);
    }
    const Tensor output =
        geometry.Result(0, in.input.dtype(), geometry.output_sizes());
    const Convolver convolver(call, geometry);
    const Tensor to = geometry.As3D(output);
    const Tensor from = geometry.As3D(in.input);
    const Tensor weight = geometry.As3D(in.weight);
    in.transposed ? convolver.ConvolveTransposed(to, from, weight, in.bias)
                  : convolver.Convolve(to, from, weight, in.bias);
    return output;
  }
};

// `_convolution`, which TorchScript's traces hold, ends at this operator.
struct ConvolutionOverrideable : Convolution {
  static constexpr auto kOp = "aten::convolution_overrideable";
};

}  // namespace

CARDLESS_EXPORT(Convolution, ConvolutionOverrideable);

}  // namespace cardless
