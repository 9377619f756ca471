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

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_VECTORS_H_
