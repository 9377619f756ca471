#ifndef CARDLESS_OPS_POOLING_WINDOW_H_
#define CARDLESS_OPS_POOLING_WINDOW_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// How a pooling window moves along one dimension.
struct Window {
  int64_t Position(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }

  // The first output whose `tap` is at `position` or later, at most the last
  // + 1.
  int64_t FirstReaching(int64_t position, int64_t tap) const {
    return std::clamp<int64_t>(
        (position - Position(0, tap) + stride - 1) / stride, 0, outputs);
  }

  int64_t taps;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  int64_t outputs;
};

// The windows down and across the last two dimensions of `input`.
inline std::array<Window, 2> Windows2d(Call call, Tensor input,
                                       const Shape& kernel, const Shape& stride,
                                       const Shape& padding,
                                       const Shape& dilation, bool ceil_mode) {
  call.Check((input.rank() == 3 || input.rank() == 4) &&
                 input.sizes().From(input.rank() - 3).Product() > 0,
             "Expected 3D or 4D (batch mode) tensor with optional 0 dim batch "
             "size for input, but got: ",
             input.sizes());
  std::array<Window, 2> windows;
  for (const int i : {0, 1}) {
    const auto pick = [&](const char* name, const Shape& values,
                          int64_t least) {
      call.Check(values.size() == 1 || values.size() == 2, name,
                 " must either be a single int, or a tuple of two ints");
      const int64_t value = values[i % values.size()];
      call.Check(value >= least && value <= INT32_MAX, name, " must be from ",
                 least, " to ", INT32_MAX, ", but got ", values);
      return value;
    };
    Window& window = windows[i];
    window = {pick("kernel_size", kernel, 1),
              pick("stride", stride.size() == 0 ? kernel : stride, 1),
              pick("padding", padding, 0), pick("dilation", dilation, 1), 0};
    call.Check(window.padding <= window.taps / 2,
               "pad should be at most half of kernel size, but got pad=",
               window.padding, " and kernel_size=", window.taps);
    const int64_t size = input.size(i - 2);
    const int64_t room = size + window.padding -
                         window.Position(0, window.taps - 1) - 1 +
                         (ceil_mode ? window.stride - 1 : 0);
    call.Check(room >= 0, "Output size is too small for an input of shape ",
               input.sizes(), " and a kernel of size ", kernel);
    window.outputs = room / window.stride + 1;
    // The last window has to start before the far padding.
    if (window.Position(window.outputs - 1, 0) >= size && ceil_mode)
      --window.outputs;
  }
  return windows;
}

inline Shape PooledSizes(Tensor input, const std::array<Window, 2>& windows) {
  return input.sizes().First(input.rank() - 2) +
         Shape{windows[0].outputs, windows[1].outputs};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_POOLING_WINDOW_H_
