// The plan that tril_indices and triu_indices share.

#ifndef CARDLESS_OPS_ATEN_CREATION_TRIANGLE_H_
#define CARDLESS_OPS_ATEN_CREATION_TRIANGLE_H_

#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Lists the coordinates on and below, or on and above, a diagonal in row-major
// order.
template <bool kLower>
class TriangleIndices {
 public:
  static Tensor Plan(Call call, int64_t rows, int64_t columns, int64_t offset,
                     std::optional<Dtype> dtype, Value /*layout*/,
                     Value /*device*/, std::optional<bool> pinned) {
    call.Check(rows >= 0, "row must be non-negative, got ", rows);
    call.Check(columns >= 0, "col must be non-negative, got ", columns);
    call.Check(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
    const Border border = {columns, Wide{offset} + kLower};
    const Wide count = border.CountAbove(rows);
    call.Check(count <= INT64_MAX / 2, "invalid size, possible overflow?");
    const Tensor result = call.Result(0, dtype.value_or(kCardlessI64),
                                      {2, static_cast<int64_t>(count)});

    // The kernel visits only the rows that have a coordinate, because there may
    // be a huge number of others.
    const int64_t first = kLower ? Clamp(1 - border.start, rows) : 0;
    const int64_t end = count == 0 ? first
                        : kLower   ? rows
                                   : Clamp(columns - border.start, rows);
    call.Dispatch<kAnyIndex>(result.dtype(), [&]<typename T>() {
      const auto kernel = [=](Run run, View<T> pairs) {
        run.ForEach(end - first, columns, [&](int64_t i) {
          const int64_t row = first + i;
          const int64_t cut = Clamp(border.start + row, columns);
          T* ys = pairs.data() + static_cast<int64_t>(border.CountAbove(row));
          T* xs = ys + pairs.stride(0);
          for (int64_t x = kLower ? 0 : cut; x < (kLower ? cut : columns);
               ++x) {
            *ys++ = static_cast<T>(row);
            *xs++ = static_cast<T>(x);
          }
        });
      };
      Launch(call, kernel, Writes(result));
    });
    return result;
  }

 private:
  using Wide = __int128;

  static int64_t Clamp(Wide value, int64_t limit) {
    return static_cast<int64_t>(value < 0 ? 0 : value > limit ? limit : value);
  }

  // The border of the triangle, which cuts row r before the column `start + r`.
  struct Border {
    // Counts the triangle's elements in the rows before `row`.
    Wide CountAbove(int64_t row) const {
      const Wide left = SumOfCuts(start + row - 1) - SumOfCuts(start - 1);
      return kLower ? left : Wide{row} * columns - left;
    }

    // Returns 1 + 2 + ... + last, with each term limited to `columns`.
    Wide SumOfCuts(Wide last) const {
      const Wide rising = Clamp(last, columns);
      return rising * (rising + 1) / 2 +
             (last > columns ? (last - columns) * columns : 0);
    }

    int64_t columns;
    Wide start;
  };
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CREATION_TRIANGLE_H_
