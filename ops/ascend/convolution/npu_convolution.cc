// The vendor's names for PyTorch's convolution and its gradient.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Returns one number of `list` per spatial dimension. The card ignores any
// further ones.
Shape Spatial(Call call, const Shape& list, Layout input) {
  AcceptRanks(call, "input", input, 3, 5);
  return list.First(std::min(list.size(), input.rank() - 2));
}

// The arguments that every operator in this file has.
struct ConvolutionArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, input);
  CARDLESS_ARGUMENT(Tensor, weight);
  CARDLESS_ARGUMENT(Shape, stride);
  CARDLESS_ARGUMENT(Shape, padding);
  CARDLESS_ARGUMENT(Shape, dilation);
  CARDLESS_ARGUMENT(int64_t, groups);
};

struct ForwardArguments : ConvolutionArguments {
  CARDLESS_ARGUMENT(Tensor, bias);
};

struct BackwardArguments : ConvolutionArguments {
  CARDLESS_ARGUMENT(Tensor, grad_output);
  CARDLESS_ARGUMENT(Shape, output_mask);
};

Tensor Convolve(Call call, const ForwardArguments& in, bool transposed,
                const Shape& output_padding) {
  return Invoke(call, "aten::convolution", in.input, in.weight, in.bias,
                Spatial(call, in.stride, in.input),
                Spatial(call, in.padding, in.input),
                Spatial(call, in.dilation, in.input), transposed,
                Spatial(call, output_padding, in.input), in.groups);
}

std::array<Tensor, 3> ConvolveBackward(Call call, const BackwardArguments& in,
                                       bool transposed,
                                       const Shape& output_padding) {
  AcceptRanks(call, "grad_output", in.grad_output, 3, 5);
  return Invoke<3>(
      call, "aten::convolution_backward", in.grad_output, in.input, in.weight,
      Shape{in.grad_output.size(1)}, Spatial(call, in.stride, in.input),
      Spatial(call, in.padding, in.input), Spatial(call, in.dilation, in.input),
      transposed, Spatial(call, output_padding, in.input), in.groups,
      in.output_mask);
}

struct NamedConvolution {
  static constexpr auto kOp = "npu::npu_conv2d npu::npu_conv3d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor? bias, int[] stride, "
      "int[] padding, int[] dilation, int groups) -> Tensor";
  static constexpr auto kSizes =
      "rank = input.dim() - 2\n"
      "torch.convolution(input, weight, None, stride[:rank], padding[:rank], "
      "dilation[:rank], False, [0], groups)";
  static Tensor Plan(Call call, const ForwardArguments& in) {
    return Convolve(call, in, /*transposed=*/false, {0});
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

// Unlike the vendor's, `output_mask` has a default, because a kBackward rule
// cannot pass one.
struct NamedConvolutionBackward {
  static constexpr auto kOp =
      "npu::npu_convolution_backward npu::npu_conv2d_backward "
      "npu::npu_conv3d_backward";
  static constexpr auto kSignature =
      "(Tensor input, Tensor grad_output, Tensor weight, int[] stride, "
      "int[] padding, int[] dilation, int groups, "
      "bool[3] output_mask=[True, True, True]) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight, [grad_output.size(1)]";
  static std::array<Tensor, 3> Plan(Call call, const BackwardArguments& in) {
    return ConvolveBackward(call, in, /*transposed=*/false, {0});
  }
};

struct NamedTransposed {
  static constexpr auto kOp = "npu::npu_conv_transpose2d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor? bias, int[] padding, "
      "int[] output_padding, int[] stride, int[] dilation, int groups) -> "
      "Tensor";
  static constexpr auto kSizes =
      "rank = input.dim() - 2\n"
      "torch.convolution(input, weight, None, stride[:rank], padding[:rank], "
      "dilation[:rank], True, output_padding[:rank], groups)";

  struct Arguments : ForwardArguments {
    CARDLESS_ARGUMENT(Shape, output_padding);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    return Convolve(call, in, /*transposed=*/true, in.output_padding);
  }
};

struct DifferentiableTransposed : NamedTransposed {
  static constexpr auto kOp = "npu::npu_convolution_transpose";
  static constexpr auto kBackward =
      "input, weight, bias: npu_convolution_transpose_backward(input, grad, "
      "weight, padding, output_padding, stride, dilation, groups)";
};

struct NamedTransposedBackward {
  static constexpr auto kOp =
      "npu::npu_convolution_transpose_backward "
      "npu::npu_conv_transpose2d_backward npu::npu_conv_transpose3d_backward";
  static constexpr auto kSignature =
      "(Tensor input, Tensor grad_output, Tensor weight, int[] padding, "
      "int[] output_padding, int[] stride, int[] dilation, int groups, "
      "bool[3] output_mask=[True, True, True]) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight, [grad_output.size(1)]";

  struct Arguments : BackwardArguments {
    CARDLESS_ARGUMENT(Shape, output_padding);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    return ConvolveBackward(call, in, /*transposed=*/true, in.output_padding);
  }
};

}  // namespace

CARDLESS_EXPORT(NamedConvolution, NamedConvolutionOut,
                DifferentiableConvolution, NamedConvolutionBackward,
                NamedTransposed, DifferentiableTransposed,
                NamedTransposedBackward);

}  // namespace cardless
