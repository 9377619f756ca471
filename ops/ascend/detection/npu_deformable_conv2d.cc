// The channels of `offset` are all x offsets, all y offsets, and all factors,
// each by deformable group and then by place in the window. The second result
// has each window's samples, as a tile of a larger image.

#include <array>
#include <cstdint>

#include "ops/lib/detection/deformation.h"

namespace cardless {
namespace {

Deformation AcceptDeformation(Call call, Layout input, Layout weight,
                              Layout offset, const Shape& kernel,
                              const Shape& stride, const Shape& padding,
                              const Shape& dilation, int64_t groups,
                              int64_t deformable_groups, bool modulated) {
  NotImplementedIf(call, !modulated, "`modulated=False`");
  AcceptDtypes(call, "input", input, kFloats);
  AcceptRank(call, "input", input, 4);
  AcceptRank(call, "weight", weight, 4);
  call.Check(kernel == weight.sizes().From(2), "`kernel_size` is ", kernel,
             ", but `weight` has the shape ", weight.sizes());
  call.Check(stride.size() == 4 && dilation.size() == 4 &&
                 padding.size() == 4 && stride.First(2) == Shape{1, 1} &&
                 dilation.First(2) == Shape{1, 1},
             "`stride` and `dilation` need the form [1, 1, height, width], "
             "and `padding` [top, bottom, left, right]");
  const Deformation deformation(
      call, input, weight,
      {{{stride[2], padding[0], padding[1], dilation[2]},
        {stride[3], padding[2], padding[3], dilation[3]}}},
      groups, "deformable_groups", deformable_groups);
  AcceptDtypes(call, "offset", offset, kFloats);
  AcceptShape(call, "offset", offset,
              deformation.ShapeOf(input, 3 * deformation.shift_channels()));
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

// In the order of the columns.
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

  static std::array<Tensor, 2> Plan(Call call, Tensor input, Tensor weight,
                                    Tensor offset, Tensor bias,
                                    const Shape& kernel, const Shape& stride,
                                    const Shape& padding, const Shape& dilation,
                                    int64_t groups, int64_t deformable_groups,
                                    bool modulated) {
    const Deformation deformation =
        AcceptDeformation(call, input, weight, offset, kernel, stride, padding,
                          dilation, groups, deformable_groups, modulated);
    const Tensor columns = deformation.Columns(call, input, ThirdsOf(offset));
    const Tensor tiles =
        call.Temporary(input.dtype(), TiledShape(input, offset, kernel));
    const Tensor places = ByPlace(tiles, offset);
    call.Copy(places, call.Reshape(columns, places.sizes()));
    return {call.Cast(deformation.Convolve(call, columns, weight, bias),
                      input.dtype()),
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

  static std::array<Tensor, 4> Plan(Call call, Tensor input, Tensor grad,
                                    Tensor tiles, Tensor weight, Tensor offset,
                                    const Shape& kernel, const Shape& stride,
                                    const Shape& padding, const Shape& dilation,
                                    int64_t groups, int64_t deformable_groups,
                                    bool modulated) {
    const Deformation deformation =
        AcceptDeformation(call, input, weight, offset, kernel, stride, padding,
                          dilation, groups, deformable_groups, modulated);
    AcceptShape(call, "offset_out", tiles, TiledShape(input, offset, kernel));
    AcceptShape(call, "grad_output", grad,
                deformation.ShapeOf(input, weight.size(0)));
    const Tensor columns =
        call.Reshape(call.Cast(ByPlace(tiles, offset), LaneType(input.dtype())),
                     deformation.ColumnsShape(input));
    const Tensor grad_offset = call.Temporary(offset.dtype(), offset.sizes());
    const std::array grads =
        deformation.Backward(call, grad, columns, input, weight,
                             ThirdsOf(offset), ThirdsOf(grad_offset));
    return {call.Cast(grads[0], input.dtype()),
            call.Cast(grads[1], weight.dtype()), grad_offset,
            call.Cast(grads[2], grad.dtype())};
  }
};

}  // namespace

CARDLESS_EXPORT(DeformableConv2d, DeformableConv2dBackward);

}  // namespace cardless
