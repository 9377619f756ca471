// The precompiled kernels that copy, cast and interleave blocks of elements.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_CONVERT_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_CONVERT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/launch/native.h"
#include "core/plugin/dtype.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

inline int64_t OffsetOf(const Grid& grid, int64_t row) {
  return grid.row_offsets != nullptr ? grid.row_offsets[row]
                                     : row * grid.row_stride;
}

template <typename T>
T* RowOf(const Grid& grid, int64_t row) {
  return reinterpret_cast<T*>(grid.data) + OffsetOf(grid, row);
}

// Whether a few instructions move elements of the type to and from float lanes.
template <typename T>
inline constexpr bool kFillsFloatLanes =
    Contains(kNarrowFloats & (NativeMemory::kCheapDtypes | 1 << kCardlessF32),
             kDtypeOf<T>);

// Calls `visit(first, count)` for vectors that cover `total` elements. The last
// overlaps the one before, so a vector is partial only if it is the only one.
template <int kLanes>
[[gnu::always_inline]] inline void ForEachVector(int64_t total, auto visit) {
  if (total < kLanes) return visit(0, static_cast<int>(total));
  for (int64_t i = 0; i < total - kLanes; i += kLanes) visit(i, kLanes);
  visit(total - kLanes, kLanes);
}

// Loads `count` elements. A whole vector needs no mask, if `count` is constant.
template <typename T>
[[gnu::always_inline]] inline RegisterFor<T> LoadSome(const T* from,
                                                      int count) {
  return __builtin_constant_p(count) && count == kLanesFor<T>
             ? LoadLanes(from)
             : LoadLanes(from, count);
}

template <typename T>
[[gnu::always_inline]] inline void StoreSome(T* to, RegisterFor<T> lanes,
                                             int count) {
  __builtin_constant_p(count) && count == kLanesFor<T>
      ? StoreLanes(to, lanes)
      : StoreLanes(to, lanes, count);
}

// Loads `count` elements that are `kStride` apart, as the patches of a strided
// convolution are. It reads nothing past the last one.
template <int kStride, typename T>
[[gnu::always_inline]] inline RegisterFor<T> LoadStrided(const T* from,
                                                         int count) {
  constexpr int kLanes = kLanesFor<T>;
  if constexpr (kStride == 1) {
    return LoadSome(from, count);
  } else {
    static_assert(kStride == 2);
    // The second load starts at the last element of the first.
    const auto low = LoadSome(from, std::min(2 * count - 1, kLanes));
    const auto high = 2 * count > kLanes
                          ? LoadSome(from + kLanes - 1, 2 * count - kLanes)
                          : low;
    return [&]<size_t... kLane>(std::index_sequence<kLane...>) {
      return ShuffleLanes<(2 * kLane + (2 * kLane < kLanes ? 0 : 1))...>(low,
                                                                         high);
    }(std::make_index_sequence<kLanes>());
  }
}

// Joins the 16-bit elements that LoadLanes() has read as bf16 into words, with
// their bits unchanged.
inline Register<float> JoinPairs(Register<float> low, Register<float> high) {
  using Words = Register<uint32_t>;
  return reinterpret_cast<Register<float>>(reinterpret_cast<Words>(low) >> 16 |
                                           reinterpret_cast<Words>(high));
}

// Stores the first `count` of the 16-bit elements that fill a register.
[[gnu::always_inline]] inline void StorePairs(void* to, Register<float> words,
                                              int count) {
  if (NativeMemory::kMasksAreFree && count % 2 == 0)
    return StoreSome(static_cast<float*>(to), words, count / 2);
  CopyFewBytes(to, &words, count * sizeof(uint16_t));
}

// Stores elements that LoadLanes() has read as bf16, with their bits unchanged.
[[gnu::always_inline]] inline void StoreBits(void* to, Register<float> lanes,
                                             int count) {
  [&]<size_t... kLane>(std::index_sequence<kLane...>) {
    StorePairs(to,
               JoinPairs(ShuffleLanes<2 * kLane...>(lanes, lanes),
                         ShuffleLanes<2 * kLane + 1 ...>(lanes, lanes)),
               count);
  }(std::make_index_sequence<kLanesFor<float>>());
}

// Converts a row whose target is contiguous.
template <int kStride, typename To, typename From>
[[gnu::flatten]] inline void ConvertRow(To* __restrict to,
                                        const From* __restrict from,
                                        int64_t count) {
  if constexpr (std::is_same_v<From, bool>) {
    // GCC does not vectorise loads of bools.
    ConvertRow<kStride>(to, reinterpret_cast<const uint8_t*>(from), count);
  } else if constexpr (kFillsFloatLanes<To> && std::is_same_v<To, From> &&
                       sizeof(To) == 2) {
    // A copy has to keep a NaN's bits, so these elements are not converted.
    ForEachVector<kLanesFor<float>>(count, [&](int64_t i, int lanes) {
      const auto* bits = reinterpret_cast<const BFloat16*>(from);
      StoreBits(to + i, LoadStrided<kStride>(bits + kStride * i, lanes), lanes);
    });
  } else if constexpr (kFillsFloatLanes<To> && kFillsFloatLanes<From>) {
    ForEachVector<kLanesFor<float>>(count, [&](int64_t i, int lanes) {
      StoreSome(to + i, LoadStrided<kStride>(from + kStride * i, lanes), lanes);
    });
  } else {
    for (int64_t i = 0; i < count; ++i)
      to[i] = CastElement<To>(from[kStride * i]);
  }
}

// Rounds a contiguous row with vectors, and then spreads it out.
template <typename To, typename From>
void ConvertAndSpread(To* to, int64_t stride, const From* from, int64_t count) {
  constexpr int64_t kPiece = 64;
  To piece[kPiece];
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t length = std::min(kPiece, count - first);
    ConvertRow<1>(piece, from + first, length);
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i) to[(first + i) * stride] = piece[i];
  }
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
[[gnu::noinline]] void MoveRows(Grid to, Grid from, int64_t rows,
                                size_t bytes) {
  if constexpr (kChunk > sizeof(T)) {
    if (bytes < kChunk) return MoveRows<T, kChunk / 2>(to, from, rows, bytes);
  }
  constexpr size_t kLongRow = 2048;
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
[[gnu::noinline]] void ConvertAs(Grid to, Grid from, int64_t rows,
                                 int64_t columns) {
  const bool contiguous = columns == 1 || (to.stride == 1 && from.stride == 1);
  if constexpr (std::is_same_v<To, From>) {
    if (contiguous) return MoveRows<To>(to, from, rows, columns * sizeof(To));
  }
  // Each case has a loop of its own, because the rows are often short.
  const auto for_each_row = [&](auto convert) {
    for (int64_t row = 0; row < rows; ++row)
      convert(RowOf<To>(to, row), RowOf<const From>(from, row));
  };
  if (contiguous) {
    for_each_row([&](To* target, const From* source) {
      if (rows > 1) FetchNextPart(source, columns * sizeof(From));
      ConvertRow<1>(target, source, columns);
    });
  } else if (to.stride == 1 && from.stride == 0) {
    for_each_row([&](To* target, const From* source) {
      std::fill_n(target, columns, CastElement<To>(*source));
    });
  } else if (kFillsFloatLanes<To> && kFillsFloatLanes<From> && to.stride == 1 &&
             from.stride == 2) {
    for_each_row([&](To* target, const From* source) {
      ConvertRow<2>(target, source, columns);
    });
  } else if (std::is_same_v<From, float> && sizeof(To) == 2 &&
             from.stride == 1 && columns >= kLanesFor<float>) {
    for_each_row([&](To* target, const From* source) {
      ConvertAndSpread(target, to.stride, source, columns);
    });
  } else {
    for_each_row([&](To* target, const From* source) {
      for (int64_t i = 0; i < columns; ++i)
        target[i * to.stride] = CastElement<To>(source[i * from.stride]);
    });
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

// Interleaves the rows from `first` on, for any stride and any number of rows.
template <typename T>
void InterleaveElements(const Grid& to, const Grid& from, int64_t first,
                        int64_t rows, int64_t columns) {
  constexpr int kGroup = sizeof(uint32_t) / sizeof(T);
  for (int64_t row = first; row < rows; row += kGroup) {
    auto* words = RowOf<uint32_t>(to, row / kGroup);
    std::fill_n(words, columns, 0);
    for (int64_t k = 0; k < std::min<int64_t>(kGroup, rows - row); ++k) {
      const T* source = RowOf<T>(from, row + k);
      for (int64_t i = 0; i < columns; ++i)
        words[i] |= uint32_t{source[i * from.stride]} << (8 * sizeof(T) * k);
    }
  }
}

template <int kStride>
[[gnu::flatten]] void InterleaveVectors(Grid to, Grid from, int64_t pairs,
                                        int64_t columns) {
  for (int64_t pair = 0; pair < pairs; ++pair) {
    auto* words = RowOf<float>(to, pair);
    const auto* low = RowOf<BFloat16>(from, 2 * pair);
    const auto* high = RowOf<BFloat16>(from, 2 * pair + 1);
    for (const BFloat16* row : {low, high})
      FetchNextPart(row, kStride * columns * sizeof *row);
    ForEachVector<kLanesFor<float>>(columns, [&](int64_t i, int count) {
      StoreSome(words + i,
                JoinPairs(LoadStrided<kStride>(low + kStride * i, count),
                          LoadStrided<kStride>(high + kStride * i, count)),
                count);
    });
  }
}

inline void InterleavePairs(const Grid& to, const Grid& from, int64_t rows,
                            int64_t columns) {
  const int64_t pairs = from.stride == 1 || from.stride == 2 ? rows / 2 : 0;
  from.stride == 1 ? InterleaveVectors<1>(to, from, pairs, columns)
                   : InterleaveVectors<2>(to, from, pairs, columns);
  InterleaveElements<uint16_t>(to, from, 2 * pairs, rows, columns);
}

inline void InterleaveQuads(const Grid& to, const Grid& from, int64_t rows,
                            int64_t columns) {
  const int64_t quads = from.stride == 1 ? rows / 4 : 0;
  for (int64_t quad = 0; quad < quads; ++quad) {
    auto* __restrict words = RowOf<uint32_t>(to, quad);
    const uint8_t* sources[4];
    for (int k = 0; k < 4; ++k) sources[k] = RowOf<uint8_t>(from, 4 * quad + k);
    for (int64_t i = 0; i < columns; ++i) {
      words[i] = sources[0][i] | sources[1][i] << 8U | sources[2][i] << 16U |
                 uint32_t{sources[3][i]} << 24U;
    }
  }
  InterleaveElements<uint8_t>(to, from, 4 * quads, rows, columns);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_CONVERT_H_
