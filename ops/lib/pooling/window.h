// The geometry of sliding and adaptive pooling windows, as Axis types in the
// sense of ops/lib/resampling/axes.h.

#ifndef CARDLESS_OPS_LIB_POOLING_WINDOW_H_
#define CARDLESS_OPS_LIB_POOLING_WINDOW_H_

#include <cstdint>

#include "ops/lib/resampling/axes.h"    // IWYU pragma: export
#include "ops/lib/resampling/images.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// A window that slides along one axis. A tap is one position of the kernel.
struct Window {
  int64_t Position(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }

  // Returns the input positions that the window of `output` covers, leaving out
  // the padding.
  Span At(int64_t output) const {
    const Span inside = Inside(Position(output, 0), dilation, taps);
    return {Position(output, inside.first), inside.count, dilation};
  }

  // Returns the outputs for which `tap` falls inside the input.
  Span OutputsOf(int64_t tap) const {
    return Inside(Position(0, tap), stride, outputs);
  }

  // Computes `outputs`, which is 0 if no window fits.
  void CountOutputs(bool ceil_mode) {
    const int64_t room = inputs + padding - Position(0, taps - 1) - 1 +
                         (ceil_mode ? stride - 1 : 0);
    outputs = room < 0 ? 0 : room / stride + 1;
    // The last window must not start in the trailing padding.
    if (ceil_mode && Position(outputs - 1, 0) >= inputs) --outputs;
  }

  int64_t inputs = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t outputs = 1;

 private:
  // Returns the range of i in [0, count) for which start + i * step lies inside
  // the input.
  Span Inside(int64_t start, int64_t step, int64_t count) const {
    const auto first_at = [&](int64_t position) {
      return Clamp<int64_t>((position - start + step - 1) / step, 0, count);
    };
    const int64_t first = first_at(0);
    return {first, first_at(inputs) - first};
  }
};

// Checks the arguments and returns a Window for each dimension of `sizes`. A
// list with one element applies to every dimension.
inline Axes<Window> SlidingWindows(Call call, const Shape& sizes,
                                   const Shape& kernel, const Shape& stride,
                                   const Shape& padding, const Shape& dilation,
                                   bool ceil_mode) {
  return MakeAxes(sizes.size(), [&](int i) {
    const auto pick = [&](const char* name, const Shape& values,
                          int64_t least) {
      call.Check(values.size() == 1 || values.size() == sizes.size(), name,
                 " must either be a single int, or a tuple of ", sizes.size(),
                 " ints");
      const int64_t value = values[i % values.size()];
      call.Check(
          value >= least, name,
          least == 0 ? " must be non-negative" : " must be greater than zero",
          ", but got ", value);
      call.Check(value <= INT32_MAX, name, " must be at most ", INT32_MAX,
                 ", but got ", value);
      return value;
    };
    Window window = {sizes[i], pick("kernel_size", kernel, 1),
                     pick("stride", stride, 1), pick("pad", padding, 0),
                     pick("dilation", dilation, 1)};
    window.CountOutputs(ceil_mode);
    return window;
  });
}

// Like SlidingWindows() for the last `dims` dimensions of `input`, but with the
// defaults and the further checks of the pooling operators.
inline Axes<Window> PoolingWindows(Call call, Tensor input, int dims,
                                   const Shape& kernel, const Shape& stride,
                                   const Shape& padding, const Shape& dilation,
                                   bool ceil_mode) {
  // The CPU reports a wrong rank before it checks the other arguments, but an
  // empty image after them.
  if (input.rank() <= dims) CheckImages(call, input, dims);
  const Axes<Window> windows = SlidingWindows(
      call, input.sizes().From(input.rank() - dims), kernel,
      stride.size() == 0 ? kernel : stride, padding, dilation, ceil_mode);
  for (const Window& window : windows) {
    call.Check(
        window.padding <= window.taps / 2,
        "pad should be at most half of effective kernel size, but got pad=",
        window.padding, " and kernel_size=", window.taps);
  }
  CheckImages(call, input, dims);
  for (const Window& window : windows) {
    call.Check(window.outputs > 0, "Given input size: ", input.sizes(),
               " and a kernel of size ", kernel, ". Output size is too small");
  }
  return windows;
}

// The windows of adaptive pooling. They divide an axis into equal parts, each
// of which is widened to whole pixels.
struct Share {
  Span At(int64_t output) const {
    const auto start = static_cast<__int128_t>(output) * inputs;
    const auto first = static_cast<int64_t>(start / outputs);
    return {first,
            static_cast<int64_t>((start + inputs - 1) / outputs) + 1 - first};
  }

  int64_t inputs = 1;
  int64_t outputs = 1;
};

inline Axes<Share> AdaptiveWindows(Call call, Tensor input, int dims,
                                   const Shape& output_size,
                                   bool needs_channels = true) {
  CheckLength(call, "output_size", output_size, dims);
  CheckImages(call, input, dims, needs_channels);
  call.CheckDtype(kFloats, input.dtype());
  return MakeAxes(dims, [&](int i) {
    call.Check(output_size[i] >= 0,
               "Trying to create tensor with negative dimension ",
               output_size[i]);
    return Share{input.size(i - dims), output_size[i]};
  });
}

// Returns the adaptive windows for a backward operator, which learns the output
// size only from the shape of `grad`.
inline Axes<Share> AdaptiveWindowsOf(Call call, Tensor input, int dims,
                                     Tensor grad) {
  CheckImages(call, grad, dims);
  return AdaptiveWindows(call, input, dims,
                         grad.sizes().From(grad.rank() - dims));
}

// Chooses the memory format of a pooling result. Except in max pooling with
// sliding windows, the CPU preserves channels-last only for 2-D images.
inline Images PlanarImages(Call call, int dims, Layout input) {
  return {call, dims, dims == 2 ? input : Layout()};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_POOLING_WINDOW_H_
