// The parts that multilabel_margin_loss and its backward operator share.

#ifndef CARDLESS_OPS_ATEN_LOSS_MULTILABEL_MARGIN_H_
#define CARDLESS_OPS_ATEN_LOSS_MULTILABEL_MARGIN_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/loss/margin.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Counts the labels of a row before its first -1. If any label is out of range,
// this fails the run and returns 0.
inline int64_t CountLabels(Run run, Row<const int64_t> labels,
                           int64_t classes) {
  int64_t count = classes;
  for (int64_t i = classes - 1; i >= 0; --i) {
    if (!IsValidLabel(run, labels[i], -1, classes)) return 0;
    if (labels[i] == -1) count = i;
  }
  return count;
}

// A sample may have any number of correct classes, which `is_target` marks.
struct MultilabelHinges {
  static void ForEach(Run run, int64_t classes, Row<const double> scores,
                      Row<const int64_t> labels, Row<const double> is_target,
                      auto visit) {
    for (int64_t i = 0, count = CountLabels(run, labels, classes); i < count;
         ++i) {
      const int64_t right = labels[i];
      for (int64_t wrong = 0; wrong < classes; ++wrong) {
        const double lack = 1 - scores[right] + scores[wrong];
        if (is_target[wrong] == 0 && lack > 0) visit(right, wrong, lack, 1);
      }
    }
  }
};

inline MarginLoss<MultilabelHinges> MultilabelMargin(Call call, Tensor self,
                                                     Tensor target,
                                                     Tensor is_target) {
  const Tensor scores = CheckedScores(call, self, target);
  call.Check(self.rank() == 2
                 ? target.sizes() == self.sizes()
                 : target.rank() <= 1 && target.numel() == self.numel(),
             "inconsistent target size: ", target.sizes(),
             " for input of size: ", self.sizes());
  call.CheckShape("is_target", is_target, target.sizes());
  return {{},
          scores,
          SampleRows(call.Cast(target, kCardlessI64)),
          SampleRows(call.Cast(is_target, kCardlessF64))};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_MULTILABEL_MARGIN_H_
