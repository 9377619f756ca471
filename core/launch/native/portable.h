// The portable base of the precompiled kernels. It holds each primitive and
// each tuning constant that an architecture may want to replace.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_PORTABLE_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_PORTABLE_H_

#include <cstdint>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

// An architecture derives from this struct, and hides the members that it can
// do better. native/primitives.h chooses the struct that the kernels use.
struct PortablePrimitives {
  // The features that this build of the kernels needs.
  static constexpr CardlessFeatures kFeatures = 0;

  // The shape of a GEMM tile. Its accumulators, one row of B and a value of A
  // fit in 16 vector registers.
  static constexpr int kTileRows = 6;
  static constexpr int kTileVectors = 2;

  // If MultiplyWords() also takes pairs of BFloat16, or quads of uint8_t, these
  // name the feature that it then needs. Otherwise they are 0.
  static constexpr CardlessFeatures kBFloat16Pairs = 0;
  static constexpr CardlessFeatures kInt8Quads = 0;

  // Multiplies the values of A in each word of `a` by those in the same word of
  // `b`, and adds the products to that lane of `sums`. jit/ir/microkernel.h
  // describes the words.
  template <typename A, typename Vector>
  static Vector MultiplyWords(Vector a, Vector b, Vector sums) {
    if constexpr (std::is_floating_point_v<A>) {
      return Simd::Fma<A>(a, b, sums);
    } else {
      static_assert(std::is_same_v<A, int16_t>);
      const auto low = [](Vector words) {
        return Simd::Apply<kCardlessShiftLeft, int32_t, 16>(words) >> 16;
      };
      return Simd::Fma<int32_t>(a >> 16, b >> 16,
                                Simd::Fma<int32_t>(low(a), low(b), sums));
    }
  }

  // Hides a vector's value from the optimiser, so that it is really computed.
  static void KeepComputed(auto& vector) {
    const volatile auto copy = vector;
    vector = copy;
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_PORTABLE_H_
