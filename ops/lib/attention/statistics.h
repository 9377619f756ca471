#ifndef CARDLESS_OPS_LIB_ATTENTION_STATISTICS_H_
#define CARDLESS_OPS_LIB_ATTENTION_STATISTICS_H_

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Of each query's scores: the greatest, and the sum of exp(score - greatest).
// Both are absent, or [batch, heads, queries, any number of copies] of the lane
// type. They are 0 for a query that sees no key, and so is its output.
template <typename T>
struct SoftmaxStatistics {
  T maxima;
  T totals;
};

// The last argument is what a query gets that sees no key.
struct LogSumExp : Pointwise<2, Promote::kCommon, kWideFloats> {
  static auto Apply(auto maximum, auto total, auto blind) {
    return Select(total == 0, blind, maximum + Log(total));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_STATISTICS_H_
