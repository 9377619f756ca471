// The card's memory layout for the softmax statistics of packed sequences.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_PACKED_STATISTICS_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_PACKED_STATISTICS_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/attention/problem.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The card repeats each softmax maximum and sum this many times.
inline constexpr int64_t kStatisticCopies = 8;

// Although its shape is [tokens, heads, copies], the card stores a packed
// statistic sample after sample, each as [heads, queries, copies]. This
// function converts to that order, or back from it.
inline Tensor ReorderPacked(Call call, Tensor statistic, Tensor samples,
                            bool to_card) {
  const Tensor reordered = Fill<kWideFloats>(
      call, call.Temporary(statistic.dtype(), statistic.sizes()), 0);
  const auto kernel = [to_card](Run run, View<char> to, View<const char> from,
                                View<const Sample> samples) {
    const int64_t heads = to.size(1);
    const int64_t bytes = to.size(2) * SizeOf(to.dtype());
    for (int64_t sample = 0; sample < samples.size(0); ++sample) {
      const auto [first, count] = samples.data()[sample].queries;
      if (!IsWithin(run, sample, " queries", {first, count}, to.size(0)))
        return;
      for (int64_t i = 0; i < count * heads; ++i) {
        const int64_t by_token = first * heads + i;
        const int64_t by_head = first * heads + i % heads * count + i / heads;
        __builtin_memcpy(to.data() + (to_card ? by_head : by_token) * bytes,
                         from.data() + (to_card ? by_token : by_head) * bytes,
                         bytes);
      }
    }
  };
  Launch(call, kernel, Updates(reordered), Reads(call.Flatten(statistic)),
         Reads(samples));
  return reordered;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_PACKED_STATISTICS_H_
