// The vendor's names for PyTorch's convolution.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// The card reads one number for each spatial dimension, and no more.
Shape Spatial(Call call, const Shape& list, Layout input) {
  AcceptRanks(call, "input", input, 4, 5);
  return list.First(std::min(list.size(), input.rank() - 2));
}

template <bool kTransposed>
struct SpatialForward {
  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     const Shape& padding, const Shape& output_padding,
                     const Shape& stride, const Shape& dilation,
                     int64_t groups) {
    return Invoke(call, "aten::convolution", input, weight, bias,
                  Spatial(call, stride, input), Spatial(call, padding, input),
                  Spatial(call, dilation, input), kTransposed,
                  Spatial(call, output_padding, input), groups);
  }
};

template <bool kTransposed>
struct SpatialBackward {
  static std::array<Tensor, 3> Plan(Call call, Tensor input, Tensor grad,
                                    Tensor weight, const Shape& padding,
                                    const Shape& output_padding,
                                    const Shape& stride, const Shape& dilation,
                                    int64_t groups, const Shape& mask) {
    AcceptRanks(call, "grad_output", grad, 4, 5);
    return Invoke<3>(call, "aten::convolution_backward", grad, input, weight,
                     Shape{grad.size(1)}, Spatial(call, stride, input),
                     Spatial(call, padding, input),
                     Spatial(call, dilation, input), kTransposed,
                     Spatial(call, output_padding, input), groups, mask);
  }
};

struct NamedConvolution {
  static constexpr auto kOp = "npu::npu_conv2d npu::npu_conv3d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor? bias, int[] stride, "
      "int[] padding, int[] dilation, int groups) -> Tensor";
  static constexpr auto kSizes =
      "rank = input.dim() - 2\n"
      "torch.convolution(input, weight, None, stride[:rank], padding[:rank], "
      "dilation[:rank], False, [0], groups)";
  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     const Shape& stride, const Shape& padding,
                     const Shape& dilation, int64_t groups) {
    return SpatialForward<false>::Plan(call, input, weight, bias, padding, {0},
                                       stride, dilation, groups);
  }
};

struct NamedConvolutionOut : NamedConvolution {
  static constexpr auto kOp = "npu::npu_conv2d.out npu::npu_conv3d.out";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor? bias, int[] stride, "
      "int[] padding, int[] dilation, int groups, *, Tensor(a!) out) -> "
      "Tensor(a!)";
};

struct DifferentiableConvolution : NamedConvolution {
  static constexpr auto kOp = "npu::npu_convolution";
  static constexpr auto kBackward =
      "input, weight, bias: npu_convolution_backward(input, grad, weight, "
      "stride, padding, dilation, groups)";
};

// The masks have a default, since a backward rule cannot give one.
struct NamedConvolutionBackward {
  static constexpr auto kOp =
      "npu::npu_convolution_backward npu::npu_conv2d_backward "
      "npu::npu_conv3d_backward";
  static constexpr auto kSignature =
      "(Tensor input, Tensor grad_output, Tensor weight, int[] stride, "
      "int[] padding, int[] dilation, int groups, "
      "bool[3] output_mask=[True, True, True]) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight, [grad_output.size(1)]";
  static std::array<Tensor, 3> Plan(Call call, Tensor input, Tensor grad,
                                    Tensor weight, const Shape& stride,
                                    const Shape& padding, const Shape& dilation,
                                    int64_t groups, const Shape& mask) {
    return SpatialBackward<false>::Plan(call, input, grad, weight, padding, {0},
                                        stride, dilation, groups, mask);
  }
};

struct NamedTransposed : SpatialForward<true> {
  static constexpr auto kOp = "npu::npu_conv_transpose2d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor? bias, int[] padding, "
      "int[] output_padding, int[] stride, int[] dilation, int groups) -> "
      "Tensor";
  static constexpr auto kSizes =
      "rank = input.dim() - 2\n"
      "torch.convolution(input, weight, None, stride[:rank], padding[:rank], "
      "dilation[:rank], True, output_padding[:rank], groups)";
};

struct DifferentiableTransposed : NamedTransposed {
  static constexpr auto kOp = "npu::npu_convolution_transpose";
  static constexpr auto kBackward =
      "input, weight, bias: npu_convolution_transpose_backward(input, grad, "
      "weight, padding, output_padding, stride, dilation, groups)";
};

struct NamedTransposedBackward : SpatialBackward<true> {
  static constexpr auto kOp =
      "npu::npu_convolution_transpose_backward "
      "npu::npu_conv_transpose2d_backward npu::npu_conv_transpose3d_backward";
  static constexpr auto kSignature =
      "(Tensor input, Tensor grad_output, Tensor weight, int[] padding, "
      "int[] output_padding, int[] stride, int[] dilation, int groups, "
      "bool[3] output_mask=[True, True, True]) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight, [grad_output.size(1)]";
};

}  // namespace

CARDLESS_EXPORT(NamedConvolution, NamedConvolutionOut,
                DifferentiableConvolution, NamedConvolutionBackward,
                NamedTransposed, DifferentiableTransposed,
                NamedTransposedBackward);

}  // namespace cardless
