// A branch-free binary search.

#ifndef CARDLESS_OPS_LIB_SORTING_BISECT_H_
#define CARDLESS_OPS_LIB_SORTING_BISECT_H_

#include <cstdint>

#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns the first i in [0, size) for which `precedes(i)` is false, or `size`
// if there is none.
int64_t PartitionPoint(int64_t size, auto precedes) {
  int64_t first = 0;
  while (size > 0) {
    const int64_t half = size / 2;
    // A mask replaces the branch, which would be unpredictable.
    const int64_t right = -static_cast<int64_t>(precedes(first + half));
    first += right & (half + 1);
    size = half + (right & (size - 2 * half - 1));
  }
  return first;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_SORTING_BISECT_H_
