// The numbering of pairs that pdist and its backward operator share.

#ifndef CARDLESS_OPS_ATEN_DISTANCE_PDIST_H_
#define CARDLESS_OPS_ATEN_DISTANCE_PDIST_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns the position of the pair i < j among all pairs of `count` points,
// which are ordered by i and then by j.
constexpr int64_t PairIndex(int64_t count, int64_t i, int64_t j) {
  return i * (2 * count - i - 3) / 2 + j - 1;
}

inline int64_t CountPairs(Call call, Layout points) {
  call.Check(points.rank() == 2,
             "pdist only supports 2D tensors, got: ", points.rank(), "D");
  const int64_t count = points.size(0);
  call.Check(count <= INT32_MAX, count, " points have too many pairs");
  return count * (count - 1) / 2;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_DISTANCE_PDIST_H_
