// Moves elements of any dtype between memory and vector registers, and within a
// register. An element is widened to its lane type as it is loaded, and rounded
// as it is stored. No address has to be aligned.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_MEMORY_H_
#define CARDLESS_CORE_PLUGIN_SIMD_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/dtype.h"
#include "core/plugin/simd/portable.h"
#include "core/plugin/simd/portable_memory.h"  // IWYU pragma: export
#include "core/plugin/target.h"

#if defined(__AVX2__) && !defined(CARDLESS_PORTABLE)
#define CARDLESS_NATIVE_MEMORY X86Memory
#include "core/plugin/simd/x86/memory.h"
#else
#define CARDLESS_NATIVE_MEMORY PortableMemory
#endif

namespace cardless {
inline namespace CARDLESS_ISA {

using NativeMemory = CARDLESS_NATIVE_MEMORY;
#undef CARDLESS_NATIVE_MEMORY

// Loads kLanesFor<T> elements.
template <typename T>
RegisterFor<T> LoadLanes(const T* from) {
  return NativeMemory::Load(from);
}

template <typename T>
void StoreLanes(T* to, RegisterFor<T> lanes) {
  NativeMemory::Store(to, lanes);
}

// These two touch only the first `count` elements, which are from 0 to
// kLanesFor<T>. The load clears the other lanes.
template <typename T>
RegisterFor<T> LoadLanes(const T* from, int count) {
  // On AMD's CPUs a masked load does not train the hardware prefetcher.
  if (count == kLanesFor<T>) return LoadLanes(from);
  return NativeMemory::LoadFirst<NativeMemory>(from, count);
}

template <typename T>
void StoreLanes(T* to, RegisterFor<T> lanes, int count) {
  if (count == kLanesFor<T>) return StoreLanes(to, lanes);
  NativeMemory::StoreFirst<NativeMemory>(to, lanes, count);
}

template <typename Vector>
inline constexpr size_t kLanesIn = sizeof(Vector) / sizeof(Vector{}[0]);

// Lane i of the result is lane kIndex[i] of `a` followed by `b`.
template <size_t... kIndex, typename Vector>
Vector ShuffleLanes(Vector a, Vector b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, kIndex...);
#else  // GCC 11
  return __builtin_shuffle(a, b, decltype(a == b){kIndex...});
#endif
}

// Returns a register that holds 0, 1, 2 and so on.
template <typename T>
Register<T> LaneIndices() {
  return []<size_t... kLane>(std::index_sequence<kLane...>) {
    return Register<T>{kLane...};
  }(std::make_index_sequence<kLanesIn<Register<T>>>());
}

// Combines a register's lanes into one value, by halves. `combine` takes two
// registers.
template <typename Vector, size_t kHalf = kLanesIn<Vector> / 2>
auto FoldLanes(Vector lanes, auto combine) {
  if constexpr (kHalf == 0) {
    return lanes[0];
  } else {
    const Vector swapped = [&]<size_t... kLane>(std::index_sequence<kLane...>) {
      return ShuffleLanes<(kLane ^ kHalf)...>(lanes, lanes);
    }(std::make_index_sequence<kLanesIn<Vector>>());
    return FoldLanes<Vector, kHalf / 2>(combine(lanes, swapped), combine);
  }
}

// Transposes a square matrix whose rows are vectors, by swapping ever smaller
// blocks.
template <typename Vector, size_t kSide, size_t kBlock = kSide / 2>
[[gnu::always_inline]] inline void TransposeSquare(Vector (&rows)[kSide]) {
  static_assert(kSide == kLanesIn<Vector>);
  const auto swap = [&]<size_t... kLane>(Vector& a, Vector& b,
                                         std::index_sequence<kLane...>) {
    const Vector first = ShuffleLanes<(
        (kLane & kBlock) != 0 ? kSide + kLane - kBlock : kLane)...>(a, b);
    b = ShuffleLanes<((kLane & kBlock) != 0 ? kSide + kLane
                                            : kLane + kBlock)...>(a, b);
    a = first;
  };
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) {
    if ((i & kBlock) == 0)
      swap(rows[i], rows[i + kBlock], std::make_index_sequence<kSide>());
  }
  if constexpr (kBlock > 1) TransposeSquare<Vector, kSide, kBlock / 2>(rows);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SIMD_MEMORY_H_
