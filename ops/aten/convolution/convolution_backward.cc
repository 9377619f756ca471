#include <array>
#include <cstdint>

#include "core/plugin/reduction.h"
#include "ops/aten/convolution/geometry.h"
#include "ops/lib/common/list_length.h"

namespace cardless {
namespace {

struct ConvolutionBackward {
  static constexpr auto kOp = "aten::convolution_backward";
  static std::array<Tensor, 3> Plan(
      Call call, Tensor grad, Tensor input, Tensor weight,
      const Shape& /*bias_sizes, which grad tells too*/, const Shape& stride,
      const Shape& padding, const Shape& dilation, bool transposed,
      const Shape& output_padding, int64_t groups, const Shape& wanted) {
    CheckLength(call, "output_mask", wanted, 3);
    const Geometry geometry(call, input, weight, stride, padding, dilation,
                            transposed, output_padding, groups);
    call.CheckShape("grad_output", grad, geometry.output_sizes());
    call.CheckSameDtype(input, grad);
    const Dtype dtype = input.dtype();

    std::array<Tensor, 3> results;
    if (wanted[0] != 0) {
      results[0] = geometry.Result(0, dtype, input.sizes());
      transposed ? geometry.Correlate(results[0], grad, weight, {})
                 : geometry.Spread(results[0], grad, weight, {});
    }
    if (wanted[1] != 0) {
      results[1] = geometry.Result(1, dtype, weight.sizes());
      transposed ? geometry.WeightGradient(results[1], grad, input)
                 : geometry.WeightGradient(results[1], input, grad);
    }
    if (wanted[2] != 0) {
      results[2] = call.Result(2, dtype, {grad.size(1)});
      Reduce<Summation<kFloats>>(call, geometry.AlongChannels(results[2]),
                                 dtype, {grad});
    }
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(ConvolutionBackward);

}  // namespace cardless
