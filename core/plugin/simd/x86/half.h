// Converts a single fp16 value with the F16C instructions. On a target without
// them this header is empty, and dtype.h uses its portable conversions.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_X86_HALF_H_
#define CARDLESS_CORE_PLUGIN_SIMD_X86_HALF_H_

#if defined(__F16C__) && !defined(CARDLESS_PORTABLE)

#include <bit>
#include <cstdint>

#include "core/plugin/target.h"

#define CARDLESS_HAS_NATIVE_HALF

namespace cardless {
inline namespace CARDLESS_ISA {

inline uint16_t NativeFloatToHalf(float value) {
  using Floats [[gnu::vector_size(16)]] = float;
  return __builtin_ia32_vcvtps2ph(Floats{value}, 0)[0];
}

inline float NativeHalfToFloat(uint16_t bits) {
  auto value = std::bit_cast<float>(uint32_t{bits});
  asm("vcvtph2ps %0, %0" : "+x"(value));
  return value;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // defined(__F16C__) && !defined(CARDLESS_PORTABLE)
#endif  // CARDLESS_CORE_PLUGIN_SIMD_X86_HALF_H_
