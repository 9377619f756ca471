// Modulated deformable convolution. The channels of `offset` hold all x
// offsets, then all y offsets, then all modulation factors, each ordered by
// deformable group and then by kernel position. The second result holds the
// samples of each window, as one tile of a larger image.

#include <array>
#include <cstdint>

#include "ops/lib/detection/deformation.h"

namespace cardless {
namespace {

// The arguments that the convolution and its gradient share.
struct DeformationArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, input);
  CARDLESS_ARGUMENT(Tensor, weight);
  CARDLESS_ARGUMENT(Tensor, offset);
  CARDLESS_ARGUMENT(Shape, kernel_size);
  CARDLESS_ARGUMENT(Shape, stride);
  CARDLESS_ARGUMENT(Shape, padding);
  CARDLESS_ARGUMENT(Shape, dilation);
  CARDLESS_ARGUMENT(int64_t, groups);
  CARDLESS_ARGUMENT(int64_t, deformable_groups);
  CARDLESS_ARGUMENT(bool, modulated);
};

Deformation AcceptDeformation(Call call, const DeformationArguments& in) {
  NotImplementedIf(call, !in.modulated, "`modulated=False`");
  AcceptDtypes(call, "input", in.input, kFloats);
  AcceptRank(call, "input", in.input, 4);
  AcceptRank(call, "weight", in.weight, 4);
  call.Check(in.kernel_size == in.weight.sizes().From(2), "`kernel_size` is ",
             in.kernel_size, ", but `weight` has the shape ",
             in.weight.sizes());
  call.Check(in.stride.size() == 4 && in.dilation.size() == 4 &&
                 in.padding.size() == 4 && in.stride.First(2) == Shape{1, 1} &&
                 in.dilation.First(2) == Shape{1, 1},
             "`stride` and `dilation` need the form [1, 1, height, width], "
             "and `padding` [top, bottom, left, right]");
  const Deformation deformation(
      call, in.input, in.weight,
      {{{in.stride[2], in.padding[0], in.padding[1], in.dilation[2]},
        {in.stride[3], in.padding[2], in.padding[3], in.dilation[3]}}},
      in.groups, "deformable_groups", in.deformable_groups);
  AcceptDtypes(call, "offset", in.offset, kFloats);
  AcceptShape(call, "offset", in.offset,
              deformation.ShapeOf(in.input, 3 * deformation.shift_channels()));
  return deformation;
}

Shifts ThirdsOf(Tensor offset) {
  const int64_t third = offset.size(1) / 3;
  return {offset.Narrow(1, 0, third), offset.Narrow(1, third, third),
          offset.Narrow(1, 2 * third, third)};
}

Shape TiledShape(Layout input, Layout offset, const Shape& kernel) {
  return {input.size(0), input.size(1), offset.size(2) * kernel[0],
          offset.size(3) * kernel[1]};
}

// Returns a view of `tiles` with the dimension order of Deformation's columns.
Tensor ByPlace(Tensor tiles, Layout offset) {
  return tiles.Split(3, offset.size(3))
      .Split(2, offset.size(2))
      .Arrange({0, 1, 3, 5, 2, 4});
}

struct DeformableConv2d {
  static constexpr auto kOp = "npu::npu_deformable_conv2d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor offset, Tensor? bias, "
      "int[2] kernel_size, int[] stride, int[] padding, "
      "int[4] dilation=[1,1,1,1], int groups=1, int deformable_groups=1, "
      "bool modulated=True) -> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "input, weight, offset, bias: npu_deformable_conv2dbk(input, grad, "
      "result1, weight, offset, kernel_size, stride, padding, dilation, "
      "groups, deformable_groups, modulated)";
  static constexpr auto kSizes =
      "height, width = offset.shape[2:]\n"
      "tiles = [*input.shape[:2], height * kernel_size[0], width * "
      "kernel_size[1]]\n"
      "[input.size(0), weight.size(0), height, width], tiles";

  struct Arguments : DeformationArguments {
    CARDLESS_ARGUMENT(Tensor, bias);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const Deformation deformation = AcceptDeformation(call, in);
    const Tensor columns =
        deformation.Columns(call, in.input, ThirdsOf(in.offset));
    const Tensor tiles = call.Temporary(
        in.input.dtype(), TiledShape(in.input, in.offset, in.kernel_size));
    const Tensor places = ByPlace(tiles, in.offset);
    call.Copy(places, call.Reshape(columns, places.sizes()));
    return {call.Cast(deformation.Convolve(call, columns, in.weight, in.bias),
                      in.input.dtype()),
            tiles};
  }
};

struct DeformableConv2dBackward {
  static constexpr auto kOp = "npu::npu_deformable_conv2dbk";
  static constexpr auto kSignature =
      "(Tensor input, Tensor grad_output, Tensor offset_out, Tensor weight, "
      "Tensor offset, int[2] kernel_size, int[] stride, int[] padding, "
      "int[4] dilation=[1,1,1,1], int groups=1, int deformable_groups=1, "
      "bool modulated=True) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight, offset, [weight.size(0)]";

  struct Arguments : DeformationArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, offset_out);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    const Deformation deformation = AcceptDeformation(call, in);
    AcceptShape(call, "offset_out", in.offset_out,
                TiledShape(in.input, in.offset, in.kernel_size));
    AcceptShape(call, "grad_output", in.grad_output,
                deformation.ShapeOf(in.input, in.weight.size(0)));
    const Tensor columns =
        call.Reshape(call.Cast(ByPlace(in.offset_out, in.offset),
                               LaneType(in.input.dtype())),
                     deformation.ColumnsShape(in.input));
    const Tensor grad_offset =
        call.Temporary(in.offset.dtype(), in.offset.sizes());
    const std::array grads =
        deformation.Backward(call, in.grad_output, columns, in.input, in.weight,
                             ThirdsOf(in.offset), ThirdsOf(grad_offset));
    return {call.Cast(grads[0], in.input.dtype()),
            call.Cast(grads[1], in.weight.dtype()), grad_offset,
            call.Cast(grads[2], in.grad_output.dtype())};
  }
};

}  // namespace

CARDLESS_EXPORT(DeformableConv2d, DeformableConv2dBackward);

}  // namespace cardless
