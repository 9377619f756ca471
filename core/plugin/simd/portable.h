// The portable base of the SIMD layer. It is written in GCC's vector
// extensions, which compile for any architecture.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_PORTABLE_H_
#define CARDLESS_CORE_PLUGIN_SIMD_PORTABLE_H_

#include <cstdint>
#include <type_traits>

#include "core/plugin/ir.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The signed integer type that is as wide as the lane type T.
template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

// An alias template would drop the attribute, so a struct holds it.
template <typename T>
struct RegisterOf {
  using Type [[gnu::vector_size(CARDLESS_REGISTER_BYTES)]] = T;
};

// A vector register that is full of T.
template <typename T>
using Register = typename RegisterOf<T>::Type;

// The floating-point operations for which the vector extensions have no
// operator. These versions work lane by lane. An architecture derives from this
// struct, and hides each one for which it has an instruction.
struct PortableInstructions {
  template <typename T>
  static Register<T> Min(Register<T> a, Register<T> b) {
    return a < b ? a : b;
  }

  template <typename T>
  static Register<T> Max(Register<T> a, Register<T> b) {
    return a > b ? a : b;
  }

  // Returns a * b + c. It rounds once only if the target has a fused
  // multiply-add, because emulating one is very slow.
  template <typename T>
  static Register<T> Fma(Register<T> a, Register<T> b, Register<T> c) {
#if defined(__FP_FAST_FMA) && defined(__FP_FAST_FMAF)
    for (int i = 0; i < kLanes<T>; ++i) {
      if constexpr (sizeof(T) == 4) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
      if constexpr (sizeof(T) == 8) c[i] = __builtin_fma(a[i], b[i], c[i]);
    }
    return c;
#else
    return a * b + c;
#endif
  }

  template <typename T>
  static Register<T> Sqrt(Register<T> a) {
    for (int i = 0; i < kLanes<T>; ++i) {
      if constexpr (sizeof(T) == 4) a[i] = __builtin_sqrtf(a[i]);
      if constexpr (sizeof(T) == 8) a[i] = __builtin_sqrt(a[i]);
    }
    return a;
  }

  // Rounds to an integral value. `kRounding` is a CardlessRounding.
  template <typename T, int kRounding>
  static Register<T> Round(Register<T> a) {
    for (int i = 0; i < kLanes<T>; ++i) {
      if (kRounding == kCardlessToEven) a[i] = __builtin_nearbyint(a[i]);
      if (kRounding == kCardlessDown) a[i] = __builtin_floor(a[i]);
      if (kRounding == kCardlessUp) a[i] = __builtin_ceil(a[i]);
      if (kRounding == kCardlessToZero) a[i] = __builtin_trunc(a[i]);
    }
    return a;
  }

  template <typename T>
  static constexpr int kLanes = CARDLESS_REGISTER_BYTES / sizeof(T);
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SIMD_PORTABLE_H_
