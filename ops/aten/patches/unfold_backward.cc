#include <cstdint>

#include "ops/aten/patches/patches.h"

namespace cardless {
namespace {

// This is col2im on images whose height is `dim` and whose width is all later
// dimensions. If those have only one element, `dim` becomes the width instead,
// which gives longer rows.
struct UnfoldBackward {
  static constexpr auto kOp = "aten::unfold_backward";
  static Tensor Plan(Call call, Tensor grad, const Shape& input_sizes,
                     int64_t dim, int64_t size, int64_t step) {
    const int axis = call.WrapDim(dim, input_sizes.size());
    const Tensor result = call.Result(0, grad.dtype(), input_sizes);
    const bool scalar = input_sizes.size() == 0;
    const Shape sizes = scalar ? Shape{1} : input_sizes;
    const int64_t length = sizes[axis];
    call.Check(step > 0, "step is ", step, " but must be > 0");
    call.Check(size >= 0 && size <= length, "size is ", size,
               " but must be from 0 to ", length);
    Shape unfolded = input_sizes + Shape{size};
    const int64_t count = (length - size) / step + 1;
    if (!scalar) unfolded[axis] = count;
    call.CheckShape("grad_in", grad, unfolded);

    const int64_t outer = sizes.First(axis).Product();
    const int64_t inner = sizes.From(axis + 1).Product();
    Axes<Window> windows;
    windows[2].inputs = windows[2].outputs = inner;
    windows[inner == 1 ? 2 : 1] = {length, size, Lesser(step, length),
                                   0,      1,    count};
    return ComputeAs(call, WideType(grad.dtype()), result, [&](Tensor sums) {
      const Tensor patches =
          call.Flatten(call.Cast(grad, sums.dtype()))
              .Strided(PatchSizes(outer, windows),
                       {count * inner * size, 1, 1, inner * size, size});
      const Shape block = {outer, 1, windows[1].inputs, windows[2].inputs, 1};
      Fold(call, windows, patches,
           sums.Strided(block, block.ContiguousStrides()));
    });
  }
};

}  // namespace

CARDLESS_EXPORT(UnfoldBackward);

}  // namespace cardless
