// Steps through an array a vector at a time.

#ifndef CARDLESS_OPS_LIB_COMMON_VECTORS_H_
#define CARDLESS_OPS_LIB_COMMON_VECTORS_H_

#include <cstdint>

#include "core/plugin/simd/memory.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// Calls `body(first)` for each whole vector in [0, length), and then
// `body(first, count)` if some elements are left. A body that takes `auto...
// count` can pass that on to LoadLanes() and StoreLanes().
template <int kLanes>
[[gnu::always_inline]] inline void ForEachVector(int64_t length, auto body) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) body(i);
  if (i < length) body(i, static_cast<int>(length - i));
}

// Works like ForEachVector(), for a body that may see an element twice. The
// last vector then overlaps the one before it, because a partial vector is slow
// on a CPU without masks.
template <int kLanes>
[[gnu::always_inline]] inline void CoverWithVectors(int64_t length, auto body) {
  if (length < kLanes) {
    if (length > 0) body(int64_t{0}, static_cast<int>(length));
    return;
  }
  for (int64_t i = 0; i < length; i += kLanes)
    body(i < length - kLanes ? i : length - kLanes);
}

// The two types have the same lane type, and the arrays do not overlap.
template <typename To, typename From>
void ConvertElements(To* to, const From* from, int64_t length) {
  CoverWithVectors<kLanesFor<To>>(length, [=](int64_t i, auto... count) {
    StoreLanes(to + i, LoadLanes(from + i, count...), count...);
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_VECTORS_H_
