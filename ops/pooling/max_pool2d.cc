#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "core/plugin/kernel.h"
#include "ops/pooling/window.h"

namespace cardless {
namespace {

// Tap by tap across a whole row of outputs, so that the inner loop has no
// bounds to check and no branch to miss.
template <typename T>
void PoolRow(const std::array<Window, 2>& windows, View<const T> input,
             const T* plane, int64_t y, LaneOf<T>* __restrict best,
             int64_t* __restrict indices) {
  using Number = LaneOf<T>;
  using Limits = std::numeric_limits<Number>;
  const auto [down, across] = windows;
  const int64_t width = input.size(-1);
  const int64_t step = input.stride(-1);
  std::fill_n(best, across.outputs,
              Limits::has_infinity ? -Limits::infinity() : Limits::min());
  std::fill_n(indices, across.outputs, -1);
  for (int64_t i = 0; i < down.taps; ++i) {
    const int64_t row = down.Position(y, i);
    if (row < 0 || row >= input.size(-2)) continue;
    const T* values = plane + row * input.stride(-2);
    for (int64_t j = 0; j < across.taps; ++j) {
      const int64_t end = across.FirstReaching(width, j);
      for (int64_t x = across.FirstReaching(0, j); x < end; ++x) {
        const int64_t column = across.Position(x, j);
        const auto value = CastElement<Number>(values[column * step]);
        const bool wins =
            (value > best[x]) | (value != value) | (indices[x] < 0);
        best[x] = wins ? value : best[x];
        indices[x] = wins ? row * width + column : indices[x];
      }
    }
  }
}

struct MaxPool2d {
  static constexpr auto kOp = "aten::max_pool2d_with_indices";
  static std::array<Tensor, 2> Plan(Call call, Tensor self,
                                    const Shape& kernel_size,
                                    const Shape& stride, const Shape& padding,
                                    const Shape& dilation, bool ceil_mode) {
    const auto windows = Windows2d(call, self, kernel_size, stride, padding,
                                   dilation, ceil_mode);
    const Tensor output =
        call.Result(0, self.dtype(), PooledSizes(self, windows));
    const Tensor indices = call.Result(1, kCardlessI64, output.sizes());

    call.Dispatch<kNumbers>(self.dtype(), [&]<typename T>() {
      const auto kernel = [windows](Run run, View<const T> input,
                                    View<T> output, View<int64_t> indices) {
        const int64_t height = output.size(-2);
        const int64_t width = output.size(-1);
        const int64_t cost = width * windows[0].taps * windows[1].taps;
        run.ForRanges(output.rows(), cost, [&](int64_t begin, int64_t end) {
          auto* best = run.Scratch<LaneOf<T>>(width);
          for (int64_t row = begin; row < end; ++row) {
            PoolRow(windows, input, input.Slice(row / height, input.rank() - 2),
                    row % height, best, indices.data() + row * width);
            std::transform(best, best + width, output.data() + row * width,
                           CastElement<T, LaneOf<T>>);
          }
        });
      };
      Launch(call, kernel, Reads(self), Writes(output), Writes(indices));
    });
    return {output, indices};
  }
};

}  // namespace

CARDLESS_EXPORT(MaxPool2d);

}  // namespace cardless
