// The plan that triu and tril share.

#ifndef CARDLESS_OPS_ATEN_REARRANGING_TRIANGLE_H_
#define CARDLESS_OPS_ATEN_REARRANGING_TRIANGLE_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Each row is copied on one side of the diagonal and zeroed on the other.
template <bool kUpper>
struct Triangle {
  static Tensor Plan(Call call, Tensor self, int64_t diagonal) {
    call.Check(self.rank() >= 2, kUpper ? "triu" : "tril",
               ": input tensor must have at least 2 dimensions");
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    if (self.numel() == 0) return result;
    const int64_t rows = self.size(-2);
    const int64_t columns = self.size(-1);
    // `edge` is the column at which the right-hand part of the first row
    // starts.
    const int64_t edge = Clamp(diagonal, -rows, columns) + (kUpper ? 0 : 1);
    const auto kernel = [=](Run run, View<char> result, View<const char> self) {
      const int64_t bytes = SizeOf(self.dtype());
      const int64_t width = columns * bytes;
      run.ForEach(result.rows(), columns, [&](int64_t row) {
        const int64_t left = Clamp(edge + row % rows, 0, columns) * bytes;
        char* to = result.data() + row * width;
        const char* from = self.data() + row * width;
        if constexpr (kUpper) {
          __builtin_memset(to, 0, left);
          __builtin_memcpy(to + left, from + left, width - left);
        } else {
          __builtin_memcpy(to, from, left);
          __builtin_memset(to + left, 0, width - left);
        }
      });
    };
    Launch(call, kernel, Writes(result), Reads(call.Flatten(self)));
    return result;
  }

 private:
  static int64_t Clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REARRANGING_TRIANGLE_H_
