// The x86 instructions that replace the portable versions in simd/portable.h.
//
// They are inline assembly because one line of it serves every register width,
// and because <immintrin.h> would double the time to compile a plugin.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_X86_INSTRUCTIONS_H_
#define CARDLESS_CORE_PLUGIN_SIMD_X86_INSTRUCTIONS_H_

#include <type_traits>

#include "core/plugin/simd/portable.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

#ifdef __AVX2__
#define CARDLESS_SQRT "vsqrt"
#else
#define CARDLESS_SQRT "sqrt"
#endif

#ifdef __AVX512F__
#define CARDLESS_ROUND "vrndscale"
#else
#define CARDLESS_ROUND "vround"
#endif

// NOLINTBEGIN(bugprone-branch-clone): clang-tidy does not compare assembly.
struct X86Instructions : PortableInstructions {
  template <typename T>
  static Register<T> Sqrt(Register<T> a) {
    if constexpr (sizeof(T) == 4) asm(CARDLESS_SQRT "ps %0, %0" : "+v"(a));
    if constexpr (sizeof(T) == 8) asm(CARDLESS_SQRT "pd %0, %0" : "+v"(a));
    return a;
  }

  // The baseline, SSE2, has only two-operand instructions, and no FMA or
  // rounding.
#ifdef __AVX2__
  // GCC makes a comparison and a blend of the portable versions.
  template <typename T>
  static Register<T> Min(Register<T> a, Register<T> b) {
    if constexpr (std::is_same_v<T, float>) {
      asm("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
      return a;
    } else {
      return PortableInstructions::Min<T>(a, b);
    }
  }

  template <typename T>
  static Register<T> Max(Register<T> a, Register<T> b) {
    if constexpr (std::is_same_v<T, float>) {
      asm("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
      return a;
    } else {
      return PortableInstructions::Max<T>(a, b);
    }
  }

  template <typename T>
  static Register<T> Fma(Register<T> a, Register<T> b, Register<T> c) {
    if constexpr (sizeof(T) == 4) {
      // This form leaves a polynomial's coefficient as it is, and so needs no
      // copy of it.
      if (__builtin_constant_p(c[0])) {
        asm("vfmadd213ps %2, %1, %0" : "+v"(a) : "v"(b), "vm"(c));
        return a;
      }
      asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    } else {
      asm("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    }
    return c;
  }

  // A CardlessRounding has the value of the instruction's immediate.
  template <typename T, int kRounding>
  static Register<T> Round(Register<T> a) {
    if constexpr (sizeof(T) == 4) {
      asm(CARDLESS_ROUND "ps %1, %0, %0" : "+v"(a) : "i"(kRounding));
    } else {
      asm(CARDLESS_ROUND "pd %1, %0, %0" : "+v"(a) : "i"(kRounding));
    }
    return a;
  }
#endif
};
// NOLINTEND(bugprone-branch-clone)

#undef CARDLESS_ROUND
#undef CARDLESS_SQRT

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SIMD_X86_INSTRUCTIONS_H_
