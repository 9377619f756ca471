// The softmax statistics that attention saves for its backward pass.

#ifndef CARDLESS_OPS_LIB_ATTENTION_STATISTICS_H_
#define CARDLESS_OPS_LIB_ATTENTION_STATISTICS_H_

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Holds each query's greatest score and its sum of exp(score - greatest). Both
// tensors are absent, or both are [batch, heads, queries, copies] in the
// compute dtype, with the value repeated along the last dimension. For a query
// that attends to no key, both statistics and the output are 0. If only
// `totals` is absent, then `maxima` holds each query's logsumexp instead.
template <typename T>
struct SoftmaxStatistics {
  T maxima;
  T totals;
};

// Combines the statistics into a logsumexp. `blind` is the result for a query
// that attends to no key.
struct LogSumExp : Pointwise<2, Promote::kCommon, kWideFloats> {
  static auto Apply(auto maximum, auto total, auto blind) {
    return Select(total == 0, blind, maximum + Log(total));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_STATISTICS_H_
