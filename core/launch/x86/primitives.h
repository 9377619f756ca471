// The x86 instructions and tile shapes that replace the portable ones in
// native/portable.h.

#ifndef CARDLESS_CORE_LAUNCH_X86_PRIMITIVES_H_
#define CARDLESS_CORE_LAUNCH_X86_PRIMITIVES_H_

#include <cstdint>
#include <type_traits>

#include "core/launch/native/portable.h"
#include "core/launch/x86/builds.h"
#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

// NOLINTBEGIN(bugprone-branch-clone): clang-tidy does not compare assembly.
struct X86Primitives : PortablePrimitives {
#ifdef __AVX512F__
  static constexpr CardlessFeatures kFeatures = kAvx512Build;
  static constexpr int kTileVectors = 4;  // AVX-512 has 32 vector registers.
  static constexpr CardlessFeatures kBFloat16Pairs = kCardlessFeatureAvx512Bf16;
  static constexpr CardlessFeatures kInt8Quads = kCardlessFeatureAvx512Vnni;
#elif defined(__AVX2__)
  static constexpr CardlessFeatures kFeatures = kAvx2Build;
#endif

  template <typename A, typename Vector>
  static Vector MultiplyWords(Vector a, Vector b, Vector sums) {
    if constexpr (std::is_floating_point_v<A>) {
      sums = PortablePrimitives::MultiplyWords<A>(a, b, sums);
    } else if constexpr (std::is_same_v<A, BFloat16>) {
      asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    } else if constexpr (std::is_same_v<A, uint8_t>) {
      asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    } else if constexpr (sizeof(Vector) == 16) {
      asm("pmaddwd %2, %1\n paddd %1, %0" : "+x"(sums), "+x"(a) : "x"(b));
    } else {
      Vector products;
      asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
          : "+v"(sums), "=&v"(products)
          : "v"(a), "v"(b));
    }
    return sums;
  }

  // Unlike the portable version, this leaves the vector in its register.
  static void KeepComputed(auto& vector) { asm volatile("" : "+v"(vector)); }
};
// NOLINTEND(bugprone-branch-clone)

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_X86_PRIMITIVES_H_
