#include <cstdint>

#include "ops/aten/convolution/geometry.h"

namespace cardless {
namespace {

struct Convolution {
  static constexpr auto kOp = "aten::convolution";
  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     const Shape& stride, const Shape& padding,
                     const Shape& dilation, bool transposed,
                     const Shape& output_padding, int64_t groups) {
    const Geometry geometry(call, input, weight, stride, padding, dilation,
                            transposed, output_padding, groups);
    if (bias) {
      call.CheckShape("bias", bias, {geometry.output_sizes()[1]});
      call.CheckSameDtype(input, bias);
    }
    const Tensor output =
        geometry.Result(0, input.dtype(), geometry.output_sizes());
    return transposed ? geometry.Spread(output, input, weight, bias)
                      : geometry.Correlate(output, input, weight, bias);
  }
};

}  // namespace

CARDLESS_EXPORT(Convolution);

}  // namespace cardless
