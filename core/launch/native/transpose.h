// The precompiled kernels that transpose blocks, a square of vectors at a time.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_TRANSPOSE_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_TRANSPOSE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/launch/native.h"
#include "core/launch/native/convert.h"
#include "core/plugin/dtype.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

// A square with fewer elements than this is faster to move one by one.
inline constexpr int kLeastInSquare = 40;

// The offsets count elements of the grids' own dtypes, which may be narrower
// than To and From. So no access here assumes that it is aligned.
template <typename To, typename From>
class Transposer {
 public:
  // Elements of 16 bits are moved two rows at a time, as words.
  static constexpr int kRowsPerLane =
      std::is_same_v<To, From> && sizeof(To) == 2 ? 2 : 1;
  static constexpr int kWidth = kLanesFor<From>;
  static constexpr int kHeight = kRowsPerLane * kWidth;

  Transposer(const Grid& to, const Grid& from)
      : to_(to),
        from_(from),
        to_bytes_(SizeOf(to.dtype)),
        from_bytes_(SizeOf(from.dtype)) {}

  void MoveElements(int64_t rows, int64_t columns) const {
    for (int64_t i = 0; i < rows; ++i) {
      const std::byte* source = Source(i);
      for (int64_t j = 0; j < columns; ++j) {
        From element;
        std::memcpy(&element, source + j * sizeof element, sizeof element);
        const To result = CastElement<To>(element);
        std::memcpy(Target(j) + i * sizeof result, &result, sizeof result);
      }
    }
  }

  // Moves squares of this height and width. The last along each side overlaps
  // the one before.
  [[gnu::always_inline]] void MoveSquares(int64_t rows, int64_t columns,
                                          int height, int width) const {
    for (int64_t row = 0; row < rows; row += kHeight) {
      const int64_t i = std::min(row, rows - height);
      const From* sources[kHeight];
      FindSources(sources, i, height);
      for (int64_t column = 0; column < columns; column += kWidth) {
        const int64_t j = std::min(column, columns - width);
        RegisterFor<From> square[kWidth];
#pragma GCC unroll 16
        for (int k = 0; k < kWidth; ++k) {
          square[k] = Load(sources[kRowsPerLane * k] + j, width);
          if constexpr (kRowsPerLane == 2) {
            square[k] =
                JoinPairs(square[k], Load(sources[2 * k + 1] + j, width));
          }
        }
        TransposeSquare(square);
#pragma GCC unroll 16
        for (int k = 0; k < kWidth; ++k) {
          if (k < width)
            Store(Target(j + k) + i * sizeof(To), square[k], height);
        }
      }
    }
  }

 private:
  // Rows beyond `height` repeat the last. The two cases have loops of their
  // own, or the compiler would make masked loads from a null table, which are
  // slow.
  [[gnu::always_inline]] void FindSources(const From** sources, int64_t first,
                                          int height) const {
    const auto fill = [&](auto offset_of) {
      for (int k = 0; k < kHeight; ++k) {
        sources[k] = reinterpret_cast<const From*>(
            from_.data +
            offset_of(first + std::min(k, height - 1)) * from_bytes_);
      }
    };
    if (from_.row_offsets != nullptr)
      return fill([&](int64_t row) { return from_.row_offsets[row]; });
    fill([&](int64_t row) { return row * from_.row_stride; });
  }

  // A square reads more rows at once than the hardware prefetcher follows.
  [[gnu::always_inline]] static RegisterFor<From> Load(const From* from,
                                                       int count) {
    constexpr int kBytesAhead = 4 * kCardlessVectorBytes;
    __builtin_prefetch(reinterpret_cast<const std::byte*>(from) + kBytesAhead,
                       0, 2);
    return LoadSome(from, count);
  }

  const std::byte* Source(int64_t row) const {
    return from_.data + OffsetOf(from_, row) * from_bytes_;
  }
  std::byte* Target(int64_t row) const {
    return to_.data + OffsetOf(to_, row) * to_bytes_;
  }

  [[gnu::always_inline]] static void Store(std::byte* to,
                                           RegisterFor<From> lanes, int count) {
    if constexpr (kRowsPerLane == 1) {
      StoreSome(reinterpret_cast<To*>(to), lanes, count);
    } else {
      StorePairs(to, lanes, count);
    }
  }

  const Grid to_;
  const Grid from_;
  const int to_bytes_;
  const int from_bytes_;
};

template <typename To, typename From>
void TransposeAs(const Grid& to, const Grid& from, int64_t rows,
                 int64_t columns) {
  using Mover = Transposer<To, From>;
  const Mover mover(to, from);
  const auto height = static_cast<int>(std::min<int64_t>(rows, Mover::kHeight));
  const auto width =
      static_cast<int>(std::min<int64_t>(columns, Mover::kWidth));
  if (height == Mover::kHeight && width == Mover::kWidth) {
    mover.MoveSquares(rows, columns, Mover::kHeight, Mover::kWidth);
  } else if (height * width >= kLeastInSquare) {
    mover.MoveSquares(rows, columns, height, width);
  } else {
    mover.MoveElements(rows, columns);
  }
}

inline void Transpose(const Grid& to, const Grid& from, int64_t rows,
                      int64_t columns) {
  if (to.dtype == from.dtype) {
    if (SizeOf(to.dtype) == 2)
      return TransposeAs<BFloat16, BFloat16>(to, from, rows, columns);
    return SizeOf(to.dtype) == 4
               ? TransposeAs<float, float>(to, from, rows, columns)
               : TransposeAs<double, double>(to, from, rows, columns);
  }
  VisitDtype<kNarrowFloats>(to.dtype, [&]<typename To>() {
    VisitDtype<kNarrowFloats>(from.dtype, [&]<typename From>() {
      if constexpr (!std::is_same_v<To, From>)
        TransposeAs<To, From>(to, from, rows, columns);
    });
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_TRANSPOSE_H_
