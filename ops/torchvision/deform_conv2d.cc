// torchvision's deformable convolution. The channels of `offset` are (y, x)
// pairs, ordered by offset group and then by kernel position. The channels of
// `mask` are modulation factors in the same order.

#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/lib/detection/deformation.h"

namespace cardless {
namespace {

// The tensors that both the forward and the backward operator take.
struct DeformedOperands {
  Deformation Accept(Call call, const std::array<WindowAxis, 2>& axes,
                     int64_t groups, int64_t offset_groups) const {
    AcceptDtypes(call, "input", input, kFloats);
    AcceptDtypeOf(call, "weight", weight, "input", input);
    AcceptDtypeOf(call, "offset", offset, "input", input);
    AcceptDtypeOf(call, "mask", mask, "input", input);
    AcceptDtypeOf(call, "bias", bias, "input", input);
    AcceptRank(call, "input", input, 4);
    AcceptRank(call, "weight", weight, 4);
    const Deformation deformation(call, input, weight, axes, groups,
                                  "offset_groups", offset_groups);
    const int64_t channels = deformation.shift_channels();
    AcceptShape(call, "offset", offset,
                deformation.ShapeOf(input, 2 * channels));
    AcceptShape(call, "mask", mask, deformation.ShapeOf(input, channels));
    AcceptShape(call, "bias", bias, {weight.size(0)});
    return deformation;
  }

  Tensor input, weight, offset;
  // The mask is absent unless `use_mask` is set.
  Tensor mask;
  Tensor bias;
};

Shifts PairsOf(Tensor offset, Tensor mask) {
  const Tensor pairs = offset.Split(1, offset.size(1) / 2);
  const auto part = [&](int64_t i) {
    return pairs.Narrow(2, i, 1).Arrange({0, 1, 3, 4});
  };
  return {.x = part(1), .y = part(0), .factor = mask};
}

struct DeformConv2d {
  static constexpr auto kOp = "torchvision::deform_conv2d";
  static constexpr auto kSignature =
      "extern (Tensor input, Tensor weight, Tensor offset, Tensor mask, "
      "Tensor bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, "
      "SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, "
      "SymInt offset_groups, bool use_mask) -> Tensor";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, offset);
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(int64_t, stride_h);
    CARDLESS_ARGUMENT(int64_t, stride_w);
    CARDLESS_ARGUMENT(int64_t, pad_h);
    CARDLESS_ARGUMENT(int64_t, pad_w);
    CARDLESS_ARGUMENT(int64_t, dilation_h);
    CARDLESS_ARGUMENT(int64_t, dilation_w);
    CARDLESS_ARGUMENT(int64_t, groups);
    CARDLESS_ARGUMENT(int64_t, offset_groups);
    CARDLESS_ARGUMENT(bool, use_mask);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const Tensor factor = in.use_mask ? in.mask : Tensor();
    const Deformation deformation =
        DeformedOperands{in.input, in.weight, in.offset, factor, in.bias}
            .Accept(call,
                    {{{in.stride_h, in.pad_h, in.pad_h, in.dilation_h},
                      {in.stride_w, in.pad_w, in.pad_w, in.dilation_w}}},
                    in.groups, in.offset_groups);
    const Tensor columns =
        deformation.Columns(call, in.input, PairsOf(in.offset, factor));
    return Packed(call, deformation.Convolve(call, columns, in.weight, in.bias),
                  in.input.dtype());
  }
};

struct DeformConv2dBackward {
  static constexpr auto kOp = "torchvision::_deform_conv2d_backward";
  static constexpr auto kSignature =
      "extern (Tensor grad, Tensor input, Tensor weight, Tensor offset, "
      "Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, "
      "SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, "
      "SymInt groups, SymInt offset_groups, bool use_mask) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor)";

  struct Arguments : DeformConv2d::Arguments {
    CARDLESS_ARGUMENT(Tensor, grad);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    const Tensor factor = in.use_mask ? in.mask : Tensor();
    const Deformation deformation =
        DeformedOperands{in.input, in.weight, in.offset, factor, in.bias}
            .Accept(call,
                    {{{in.stride_h, in.pad_h, in.pad_h, in.dilation_h},
                      {in.stride_w, in.pad_w, in.pad_w, in.dilation_w}}},
                    in.groups, in.offset_groups);
    AcceptDtypeOf(call, "grad", in.grad, "input", in.input);
    AcceptShape(call, "grad", in.grad,
                deformation.ShapeOf(in.input, in.weight.size(0)));
    const Dtype dtype = in.input.dtype();
    const Tensor grad_offset = call.Result(2, dtype, in.offset.sizes());
    const Tensor grad_mask = call.Result(3, in.mask.dtype(), in.mask.sizes());
    if (!in.use_mask) Fill(call, grad_mask, 0);
    const Shifts shifts = PairsOf(in.offset, factor);
    const std::array grads = deformation.Backward(
        call, in.grad, deformation.Columns(call, in.input, shifts), in.input,
        in.weight, shifts, PairsOf(grad_offset, grad_mask));
    return {call.Cast(grads[0], dtype), call.Cast(grads[1], dtype), grad_offset,
            grad_mask, call.Cast(grads[2], dtype)};
  }
};

}  // namespace

CARDLESS_EXPORT(DeformConv2d, DeformConv2dBackward);

}  // namespace cardless
