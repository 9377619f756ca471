#ifndef CARDLESS_CORE_LAUNCH_NATIVE_LOAD_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_LOAD_H_

#include <type_traits>

#include "core/plugin/dtype.h"
#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

// A vector of To, from as many values of From. Compilers do not vectorise
// conversions of halves.
template <typename To, typename From, int kBytes = CARDLESS_REGISTER_BYTES>
auto LoadAs(const void* from) {
  constexpr int kLanes = kBytes / sizeof(To);
  constexpr bool kWidens = std::is_same_v<To, float> && kBytes > 16;
  using Vector [[gnu::vector_size(kBytes)]] = To;
  using Stored [[gnu::vector_size(kLanes * sizeof(From)), gnu::aligned(1),
                 gnu::may_alias]] = char;
  // NOLINTNEXTLINE(modernize-use-auto): that would lose the attributes.
  const Stored* stored = static_cast<const Stored*>(from);
  Vector lanes;
  // NOLINTBEGIN(bugprone-branch-clone): it does not read assembly.
  if constexpr (std::is_same_v<To, From>) {
    lanes = reinterpret_cast<Vector>(*stored);
  } else if constexpr (kWidens && std::is_same_v<From, Half>) {
    asm("vcvtph2ps %1, %0" : "=v"(lanes) : "m"(*stored));
  } else if constexpr (kWidens && std::is_same_v<From, BFloat16>) {
    asm("vpmovzxwd %1, %0\n vpslld $16, %0, %0" : "=v"(lanes) : "m"(*stored));
  } else {
    for (int i = 0; i < kLanes; ++i)
      lanes[i] = CastElement<To>(static_cast<const From*>(from)[i]);
  }
  // NOLINTEND(bugprone-branch-clone)
  return lanes;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_LOAD_H_
