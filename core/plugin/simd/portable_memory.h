// The portable base of simd/memory.h.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_PORTABLE_MEMORY_H_
#define CARDLESS_CORE_PLUGIN_SIMD_PORTABLE_MEMORY_H_

#include <cstddef>
#include <cstdint>

#include "core/plugin/dtype.h"
#include "core/plugin/simd/portable.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The register that holds elements of the type T while they are computed with.
template <typename T>
using RegisterFor = Register<LaneOf<T>>;

// The number of elements in such a register.
template <typename T>
inline constexpr int kLanesFor = CARDLESS_REGISTER_BYTES / sizeof(LaneOf<T>);

// Copies fewer than 2 * kPiece bytes, in pieces of constant size that the
// compiler inlines.
template <size_t kPiece = CARDLESS_REGISTER_BYTES>
[[gnu::always_inline]] inline void CopyFewBytes(void* to, const void* from,
                                                size_t bytes) {
  if ((bytes & kPiece) != 0) {
    __builtin_memcpy(static_cast<char*>(to) + (bytes - kPiece),
                     static_cast<const char*>(from) + (bytes - kPiece), kPiece);
  }
  if constexpr (kPiece > 1)
    CopyFewBytes<kPiece / 2>(to, from, bytes & (kPiece - 1));
}

// An architecture derives from this struct, and hides what it can do better.
struct PortableMemory {
  // The dtypes other than the lane types whose conversions take only a few
  // instructions.
  static constexpr DtypeSet kCheapDtypes = 0;
  // Whether a partial access takes no more instructions than a whole one.
  static constexpr bool kMasksAreFree = false;

  template <typename T>
  static RegisterFor<T> Load(const T* from) {
    RegisterFor<T> lanes;
    if constexpr (sizeof(T) == sizeof(LaneOf<T>)) {
      __builtin_memcpy(&lanes, from, sizeof lanes);
    } else {
      for (int i = 0; i < kLanesFor<T>; ++i)
        lanes[i] = CastElement<LaneOf<T>>(from[i]);
    }
    return lanes;
  }

  template <typename T>
  static void Store(T* to, RegisterFor<T> lanes) {
    if constexpr (sizeof(T) == sizeof(LaneOf<T>)) {
      __builtin_memcpy(to, &lanes, sizeof lanes);
    } else {
      for (int i = 0; i < kLanesFor<T>; ++i) to[i] = CastElement<T>(lanes[i]);
    }
  }

  // `Memory` is the most derived struct, which converts the whole vectors.
  template <typename Memory, typename T>
  [[gnu::noinline]] static RegisterFor<T> LoadFirst(const T* from, int count) {
    T elements[kLanesFor<T>] = {};
    CopyFewBytes<sizeof elements>(elements, from, count * sizeof(T));
    return Memory::Load(elements);
  }

  template <typename Memory, typename T>
  [[gnu::noinline]] static void StoreFirst(T* to, RegisterFor<T> lanes,
                                           int count) {
    T elements[kLanesFor<T>];
    Memory::Store(elements, lanes);
    CopyFewBytes<sizeof elements>(to, elements, count * sizeof(T));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SIMD_PORTABLE_MEMORY_H_
