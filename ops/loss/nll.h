#ifndef CARDLESS_OPS_LOSS_NLL_H_
#define CARDLESS_OPS_LOSS_NLL_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// PyTorch's codes for a loss's `reduction` argument.
inline constexpr int64_t kReduceNone = 0;
inline constexpr int64_t kReduceMean = 1;

// Checks the arguments of nll_loss, and returns the targets as an int64 vector.
inline Tensor CheckedTargets(Call call, Tensor self, Tensor target,
                             Tensor weight) {
  call.Check(self.rank() == 1 || self.rank() == 2,
             "input tensor should be 1D or 2D");
  call.Check(target.rank() <= 1,
             "0D or 1D target tensor expected, multi-target not supported");
  call.Check(target.dtype() == kCardlessI64 || target.dtype() == kCardlessU8,
             "expected target dtype to be Long or Byte, but got ",
             target.dtype());
  call.Check(target.numel() == (self.rank() == 2 ? self.size(0) : 1),
             "size mismatch (got input: ", self.sizes(),
             ", target: ", target.sizes(), ")");
  if (weight) {
    call.CheckShape("a weight for each class", weight, {self.size(-1)});
    call.CheckSameDtype(self, weight);
  }
  return call.Cast(target, kCardlessI64).MoveLast(0);
}

// Calls `visit(sample, label, weight)` for each target that is not ignored.
template <typename T>
void ForEachTarget(Run run, View<const int64_t> targets, View<const T> weights,
                   int64_t classes, int64_t ignored, auto visit) {
  const Row<const int64_t> labels = targets.row(0);
  for (int64_t sample = 0; sample < targets.size(0); ++sample) {
    const int64_t label = labels[sample];
    if (label == ignored) continue;
    if (label < 0 || label >= classes) {
      return run.Fail(kCardlessIndexError, "Target ", label,
                      " is out of bounds for ", classes, " classes.");
    }
    visit(sample, label,
          weights ? CastElement<double>(weights.row(0)[label]) : 1.0);
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LOSS_NLL_H_
