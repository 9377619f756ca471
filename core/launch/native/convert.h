// The precompiled kernels that copy, cast, interleave and transpose blocks of
// elements.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_CONVERT_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_CONVERT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/launch/native.h"
#include "core/launch/native/primitives.h"
#include "core/plugin/dtype.h"
#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

template <typename T>
T* RowOf(const Grid& grid, int64_t row) {
  return reinterpret_cast<T*>(grid.data) + (grid.row_offsets != nullptr
                                                ? grid.row_offsets[row]
                                                : row * grid.row_stride);
}

template <typename To, typename From>
void ConvertContiguous(To* __restrict to, const From* __restrict from,
                       int64_t count) {
  if constexpr (std::is_same_v<From, bool>) {
    // GCC does not vectorise loads of bools.
    ConvertContiguous(to, reinterpret_cast<const uint8_t*>(from), count);
  } else {
    int64_t i = Primitives::ConvertPrefix(to, from, count);
    for (; i < count; ++i) to[i] = CastElement<To>(from[i]);
  }
}

template <typename To, typename From>
void ConvertEveryOther(To* __restrict to, const From* __restrict from,
                       int64_t count) {
  int64_t i = 0;
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    using Quad [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] =
        float;
    // The loads overlap by one, so as to read nothing past the last element.
    for (; count >= 4 && i < count; i += 4) {
      const int64_t at = std::min(i, count - 4);
      *reinterpret_cast<Quad*>(to + at) = __builtin_shufflevector(
          *reinterpret_cast<const Quad*>(from + 2 * at),
          *reinterpret_cast<const Quad*>(from + 2 * at + 3), 0, 2, 5, 7);
    }
  }
  for (; i < count; ++i) to[i] = CastElement<To>(from[2 * i]);
}

// Prefetches a later part of a row. Rows are often too far apart for the
// hardware prefetcher, and the following calls will copy that part.
inline void FetchNextPart(const void* part, size_t bytes) {
  constexpr size_t kMostFetched = 256;
  const auto* next = static_cast<const std::byte*>(part) + 2 * bytes;
  for (size_t at = 0; at < std::min(bytes, kMostFetched);
       at += kCardlessVectorBytes)
    __builtin_prefetch(next + at, 0, 2);
}

// Packing a matrix copies very many rows that are too short to be worth a call
// of memcpy. Each is copied in whole chunks, of which the last may overlap the
// one before it.
template <typename T, size_t kChunk = CARDLESS_REGISTER_BYTES>
void MoveRows(Grid to, Grid from, int64_t rows, size_t bytes) {
  if constexpr (kChunk > sizeof(T)) {
    if (bytes < kChunk) return MoveRows<T, kChunk / 2>(to, from, rows, bytes);
  }
  constexpr size_t kLongRow = 512;
  const size_t last = bytes - kChunk;
  const auto move = [](std::byte* target, const std::byte* source) {
    using Chunk [[gnu::vector_size(kChunk), gnu::aligned(1), gnu::may_alias]] =
        char;
    *reinterpret_cast<Chunk*>(target) = *reinterpret_cast<const Chunk*>(source);
  };
  for (int64_t row = 0; row < rows; ++row) {
    auto* target = reinterpret_cast<std::byte*>(RowOf<T>(to, row));
    const auto* source = reinterpret_cast<std::byte*>(RowOf<T>(from, row));
    FetchNextPart(source, bytes);
    if (kChunk == CARDLESS_REGISTER_BYTES && last > kChunk) {
      if (bytes > kLongRow) {
        std::memmove(target, source, bytes);
        continue;
      }
      for (size_t at = kChunk; at < last; at += kChunk) {
        move(target + at, source + at);
      }
    }
    move(target, source);
    move(target + last, source + last);
  }
}

template <typename To, typename From>
void ConvertAs(Grid to, Grid from, int64_t rows, int64_t columns) {
  const bool contiguous = columns == 1 || (to.stride == 1 && from.stride == 1);
  if constexpr (std::is_same_v<To, From>) {
    if (contiguous) return MoveRows<To>(to, from, rows, columns * sizeof(To));
  }
  for (int64_t row = 0; row < rows; ++row) {
    To* target = RowOf<To>(to, row);
    const From* source = RowOf<From>(from, row);
    if (contiguous) {
      if (rows > 1) FetchNextPart(source, columns * sizeof(From));
      ConvertContiguous(target, source, columns);
    } else if (to.stride == 1 && from.stride == 0) {
      std::fill_n(target, columns, CastElement<To>(*source));
    } else if (std::is_same_v<To, float> && to.stride == 1 &&
               from.stride == 2) {
      // This case is separate so that the patches of a convolution with stride
      // 2 are gathered with vectors.
      ConvertEveryOther(target, source, columns);
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        target[i * to.stride] = CastElement<To>(source[i * from.stride]);
      }
    }
  }
}

inline void Convert(const Grid& to, const Grid& from, int64_t rows,
                    int64_t columns) {
  VisitDtype(to.dtype, [&]<typename To>() {
    VisitDtype(from.dtype, [&]<typename From>() {
      ConvertAs<To, From>(to, from, rows, columns);
    });
  });
}

// Fills each 32-bit word of `to` with one column of 2 or 4 adjacent rows.
template <typename T>
void InterleaveAs(uint32_t* __restrict to, const T* __restrict from,
                  int64_t steps, int64_t columns) {
  constexpr int kRows = sizeof(uint32_t) / sizeof(T);
  for (int64_t step = 0; step < steps;
       ++step, to += columns, from += kRows * columns) {
    for (int64_t i = 0; i < columns; ++i) {
      uint32_t word = 0;
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row)
        word |= uint32_t{from[row * columns + i]} << (8 * sizeof(T) * row);
      to[i] = word;
    }
  }
}

template <typename T>
void Interleave(std::byte* to, const std::byte* from, int64_t steps,
                int64_t columns) {
  InterleaveAs(reinterpret_cast<uint32_t*>(to),
               reinterpret_cast<const T*>(from), steps, columns);
}

// A square matrix in vector registers. It is transposed by swapping ever
// smaller blocks.
template <typename T>
struct Square {
  static constexpr size_t kBytes = std::min(CARDLESS_REGISTER_BYTES, 32);
  static constexpr size_t kSide = kBytes / sizeof(T);
  using Row [[gnu::vector_size(kBytes)]] = T;

  template <size_t kBlock, size_t... kLane>
  void SwapBlocks(std::index_sequence<kLane...> lanes) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide; ++i) {
      if ((i & kBlock) != 0) continue;
      const Row a = rows[i];
      const Row b = rows[i + kBlock];
      rows[i] = __builtin_shufflevector(
          a, b, ((kLane & kBlock) != 0 ? kSide + kLane - kBlock : kLane)...);
      rows[i + kBlock] = __builtin_shufflevector(
          a, b, ((kLane & kBlock) != 0 ? kSide + kLane : kLane + kBlock)...);
    }
    if constexpr (kBlock > 1) SwapBlocks<kBlock / 2>(lanes);
  }

  void Transpose() { SwapBlocks<kSide / 2>(std::make_index_sequence<kSide>()); }

  Row rows[kSide];
};

template <typename To, typename From>
[[gnu::flatten]] void TransposeAs(Grid to, Grid from, int64_t rows,
                                  int64_t columns) {
  constexpr int64_t kSide = Square<To>::kSide;
  if (rows < kSide || columns < kSide) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        RowOf<To>(to, j)[i] = CastElement<To>(RowOf<From>(from, i)[j]);
      }
    }
    return;
  }
  // The last square along each side overlaps the one before.
  for (int64_t row = 0; row < rows; row += kSide) {
    const int64_t i = std::min(row, rows - kSide);
    const From* sources[kSide];
    for (int k = 0; k < kSide; ++k) sources[k] = RowOf<From>(from, i + k);
    for (int64_t column = 0; column < columns; column += kSide) {
      const int64_t j = std::min(column, columns - kSide);
      Square<To> square;
#pragma GCC unroll 8
      for (int k = 0; k < kSide; ++k) {
        square.rows[k] =
            Primitives::LoadAs<To, From, Square<To>::kBytes>(sources[k] + j);
      }
      square.Transpose();
#pragma GCC unroll 8
      for (int k = 0; k < kSide; ++k) {
        std::memcpy(
            reinterpret_cast<To*>(to.data) + (j + k) * to.row_stride + i,
            &square.rows[k], Square<To>::kBytes);
      }
    }
  }
}

inline void Transpose(const Grid& to, const Grid& from, int64_t rows,
                      int64_t columns) {
  VisitDtype<kFloats>(from.dtype, [&]<typename From>() {
    to.dtype == kCardlessF32
        ? TransposeAs<float, From>(to, from, rows, columns)
        : TransposeAs<double, From>(to, from, rows, columns);
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_CONVERT_H_
