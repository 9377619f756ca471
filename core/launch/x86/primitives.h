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

  // Compilers do not vectorise the conversions from fp16 and bf16.
  template <typename To, typename From, int kBytes = CARDLESS_REGISTER_BYTES>
  static auto LoadAs(const void* from) {
    if constexpr (kWidens<To, From> && kBytes > 16) {
      using Vector [[gnu::vector_size(kBytes)]] = To;
      using Stored = typename Unaligned<kBytes / 2>::Type;
      // NOLINTNEXTLINE(modernize-use-auto): that would lose the attributes.
      const Stored* stored = static_cast<const Stored*>(from);
      Vector lanes;
      if constexpr (std::is_same_v<From, Half>) {
        asm("vcvtph2ps %1, %0" : "=v"(lanes) : "m"(*stored));
      } else {
        asm("vpmovzxwd %1, %0\n vpslld $16, %0, %0"
            : "=v"(lanes)
            : "m"(*stored));
      }
      return lanes;
    } else {
      return PortablePrimitives::LoadAs<To, From, kBytes>(from);
    }
  }

#ifdef __F16C__
  template <typename To, typename From>
  static int64_t ConvertPrefix(To* __restrict to, const From* __restrict from,
                               int64_t count) {
    using Floats [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] =
        float;
    using Fp16s [[gnu::vector_size(16), gnu::aligned(2), gnu::may_alias]] =
        int16_t;
    int64_t i = 0;
    if constexpr (kWidens<To, From>) {
      for (; i + 8 <= count; i += 8)
        *reinterpret_cast<Floats*>(to + i) =
            LoadAs<To, From, sizeof(Floats)>(from + i);
    } else if constexpr (std::is_same_v<From, float> &&
                         std::is_same_v<To, Half>) {
      for (; i + 8 <= count; i += 8) {
        *reinterpret_cast<Fp16s*>(to + i) = __builtin_ia32_vcvtps2ph256(
            *reinterpret_cast<const Floats*>(from + i), 0);
      }
    }
    return i;
  }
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

 private:
  template <typename To, typename From>
  static constexpr bool kWidens =
      std::is_same_v<To, float> &&
      (std::is_same_v<From, Half> || std::is_same_v<From, BFloat16>);
};
// NOLINTEND(bugprone-branch-clone)

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_X86_PRIMITIVES_H_
