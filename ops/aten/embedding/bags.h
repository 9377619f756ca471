// Helpers that embedding_bag and its backward operators share.

#ifndef CARDLESS_OPS_ATEN_EMBEDDING_BAGS_H_
#define CARDLESS_OPS_ATEN_EMBEDDING_BAGS_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/embedding/rows.h"
#include "ops/lib/indexing/axis.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// These are PyTorch's codes for the `mode` argument.
inline constexpr int64_t kBagSum = 0;
inline constexpr int64_t kBagMean = 1;
inline constexpr int64_t kBagMax = 2;

inline constexpr IndexRule kBagIndices = {.error = kCardlessRuntimeError};

inline void CheckBagMode(Call call, int64_t mode, bool is_weighted) {
  call.Check(mode >= kBagSum && mode <= kBagMax,
             "mode has to be 0 (sum), 1 (mean) or 2 (max), but is ", mode);
  call.Check(!is_weighted || mode == kBagSum,
             "per_sample_weights is only supported for mode='sum'");
}

// Checks the optional per-sample weights, and casts them to the dtype in which
// the rows of `table` are summed.
inline Tensor SampleWeights(Call call, Tensor weights, Layout table,
                            Layout ids) {
  if (!weights) return weights;
  call.CheckSameDtype(weights, table);
  call.CheckShape("per_sample_weights", weights, ids.sizes());
  return call.Cast(weights, LaneType(table.dtype()));
}

// Returns the bag of each id. It is derived from `offsets` if the forward pass
// left `offset2bag` empty.
inline Tensor BagOfEach(Call call, Tensor offset2bag, Tensor offsets,
                        Layout ids) {
  if (offset2bag.numel() > 0 || ids.numel() == 0) {
    call.CheckShape("offset2bag", offset2bag, ids.sizes());
    return FlatIds(call, offset2bag);
  }
  const Tensor bags = call.Temporary(kCardlessI64, ids.sizes());
  const auto kernel = [](Run, View<const int64_t> offsets, View<int64_t> bags) {
    for (int64_t i = 0, next = 1; i < bags.size(0); ++i) {
      while (next < offsets.size(0) && offsets.data()[next] <= i) ++next;
      bags.data()[i] = next - 1;
    }
  };
  Launch(call, kernel, Reads(FlatIds(call, offsets)), Writes(bags));
  return bags;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_EMBEDDING_BAGS_H_
