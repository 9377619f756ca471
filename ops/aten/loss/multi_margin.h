// The parts that multi_margin_loss and its backward operator share.

#ifndef CARDLESS_OPS_ATEN_LOSS_MULTI_MARGIN_H_
#define CARDLESS_OPS_ATEN_LOSS_MULTI_MARGIN_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/loss/margin.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Each sample has one correct class. The classes may have weights.
struct SingleLabelHinges {
  void ForEach(Run run, int64_t classes, Row<const double> scores,
               Row<const int64_t> labels, Row<const double> weights,
               auto visit) const {
    const int64_t right = labels[0];
    if (!IsValidLabel(run, right, 0, classes)) return;
    const double weight = weights.data != nullptr ? weights[right] : 1;
    for (int64_t wrong = 0; wrong < classes; ++wrong) {
      const double lack = margin - scores[right] + scores[wrong];
      if (wrong != right && lack > 0) {
        visit(right, wrong, weight * (is_squared ? lack * lack : lack),
              weight * (is_squared ? 2 * lack : 1));
      }
    }
  }

  double margin;
  bool is_squared;
};

inline MarginLoss<SingleLabelHinges> MultiMargin(Call call, Tensor self,
                                                 Tensor target, double p,
                                                 double margin, Tensor weight) {
  call.Check(p == 1 || p == 2, "only p == 1 and p == 2 supported");
  const Tensor scores = CheckedScores(call, self, target);
  call.Check(target.rank() <= 1 && target.numel() == scores.size(0),
             "target tensor should be 1-D with size equal to the number of "
             "input samples (batch size). Expected target size [",
             scores.size(0), "], but got ", target.sizes());
  if (weight) {
    call.Check(weight.rank() <= 1 && weight.numel() == scores.size(1),
               "inconsistent weight size, expected ", scores.size(1),
               " but got ", weight.sizes());
    call.CheckSameDtype(self, weight);
    weight = call.Cast(weight, kCardlessF64).Expand(scores.sizes());
  }
  return {{margin, p == 2},
          scores,
          call.Cast(target, kCardlessI64).MoveLast(0).Unsqueeze(1),
          weight};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_MULTI_MARGIN_H_
