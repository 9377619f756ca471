// The geometry and the loops of im2col and col2im. Kernels see the patches as
// [planes, kernel height, kernel width, output height, output width].

#ifndef CARDLESS_OPS_ATEN_PATCHES_PATCHES_H_
#define CARDLESS_OPS_ATEN_PATCHES_PATCHES_H_

#include <cstdint>

#include "ops/lib/pooling/window.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the arguments of im2col or col2im, and returns the windows on an image
// of the shape `size`.
inline Axes<Window> PatchWindows(Call call, const Shape& size,
                                 const Shape& kernel, const Shape& dilation,
                                 const Shape& padding, const Shape& stride) {
  CheckLength(call, "kernel_size", kernel, 2);
  CheckLength(call, "dilation", dilation, 2);
  CheckLength(call, "padding", padding, 2);
  CheckLength(call, "stride", stride, 2);
  const auto windows = SlidingWindows(call, size, kernel, stride, padding,
                                      dilation, /*ceil_mode=*/false);
  call.Check(windows[1].outputs > 0 && windows[2].outputs > 0,
             "the array of sliding blocks is too small, for an image of size ",
             size, ", kernel_size=", kernel, ", dilation=", dilation,
             " and padding=", padding);
  return windows;
}

inline Shape PatchSizes(int64_t planes, const Axes<Window>& windows) {
  return {planes, windows[1].taps, windows[2].taps, windows[1].outputs,
          windows[2].outputs};
}

// Returns the shape of im2col's result for images of the shape `sizes`.
inline Shape ColumnSizes(Call call, const Shape& sizes,
                         const Axes<Window>& windows) {
  const auto& [deep, down, across] = windows;
  int64_t rows = 0;
  int64_t columns = 0;
  const bool overflows =
      __builtin_mul_overflow(sizes[-3], down.taps * across.taps, &rows) ||
      __builtin_mul_overflow(down.outputs, across.outputs, &columns);
  call.Check(!overflows,
             "the number of sliding blocks or their size overflowed");
  return sizes.First(sizes.size() - 3) + Shape{rows, columns};
}

// Calls `body(patches, pixels, count)` for each row of patches in one plane.
// `patches` holds the kernel position (i, j) of `count` patches, and `pixels`
// holds the image pixels at those positions. Padding is skipped.
template <typename P, typename I>
void ForEachTapRow(const Axes<Window>& windows, View<P> patches,
                   Block<I> images, int64_t plane, int64_t i, int64_t j,
                   auto body) {
  const auto& [deep, down, across] = windows;
  const Span ys = down.OutputsOf(i);
  const Span xs = across.OutputsOf(j);
  if (xs.count == 0) return;
  P* tap = patches.data() + plane * patches.stride(0) + i * patches.stride(1) +
           j * patches.stride(2) + xs.first * patches.stride(4);
  I* column = images.Plane(plane) + across.Position(xs.first, j);
  for (int64_t y = ys.first; y < ys.first + ys.count; ++y) {
    body(Row<P>{tap + y * patches.stride(3), patches.stride(4)},
         Row<I>{column + down.Position(y, i) * images.width, across.stride},
         xs.count);
  }
}

// Queues col2im, which sums `patches` into a block of images. Both have the
// same dtype, which is fp32, fp64 or int64.
inline void Fold(Call call, const Axes<Window>& windows, Tensor patches,
                 Tensor images) {
  call.Dispatch<kWideNumbers>(images.dtype(), [&]<typename T>() {
    const auto kernel = [windows](Run run, View<const T> patches,
                                  Block<T> images) {
      const auto add = [](Row<const T> terms, Row<T> sums, int64_t count) {
        if (terms.stride == 1 && sums.stride == 1) {
          for (int64_t x = 0; x < count; ++x) sums.data[x] += terms.data[x];
        } else {
          for (int64_t x = 0; x < count; ++x) sums[x] += terms[x];
        }
      };
      run.ForEach(
          images.planes, images.plane_size() + patches.numel() / images.planes,
          [&](int64_t plane) {
            Clear(images.Plane(plane), images.plane_size());
            for (int64_t i = 0; i < patches.size(1); ++i) {
              for (int64_t j = 0; j < patches.size(2); ++j)
                ForEachTapRow(windows, patches, images, plane, i, j, add);
            }
          });
    };
    Launch(call, kernel, Reads(patches), Writes(images));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_PATCHES_PATCHES_H_
