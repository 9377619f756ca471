// The loops of the multi-class hinge losses, which penalize a correct class
// whose score does not exceed that of a wrong class by a margin. They compute
// in fp64.
//
// A `Hinges` type has a method ForEach(run, classes, scores, labels, extra,
// visit). It calls `visit(right, wrong, loss, slope)` for each pair of classes
// that violates the margin.

#ifndef CARDLESS_OPS_ATEN_LOSS_MARGIN_H_
#define CARDLESS_OPS_ATEN_LOSS_MARGIN_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/loss/reduction_mode.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Views `tensor` as a matrix with one row for each sample.
inline Tensor SampleRows(Tensor tensor) {
  return tensor.rank() == 2 ? tensor : tensor.MoveLast(0).Unsqueeze(0);
}

inline Tensor CheckedScores(Call call, Tensor self, Tensor target) {
  call.Check(self.rank() == 0 || (self.rank() <= 2 && self.size(-1) > 0),
             "Expected non-empty vector or matrix with optional 0-dim batch "
             "size, but got: ",
             self.sizes());
  call.CheckDtype(kFloats, self.dtype());
  call.Check(Contains(kAnyIndex, target.dtype()),
             "expected scalar type Long or Int but found ", target.dtype());
  return SampleRows(call.Cast(self, kCardlessF64));
}

// Holds the checked arguments of a loss. `labels` and `extra` have one row for
// each sample, and `Hinges` decides what `extra` means.
template <typename Hinges>
struct MarginLoss {
  // Returns the loss of each sample, in a tensor of the shape `sizes`.
  Tensor Terms(Call call, const Shape& sizes) const {
    const auto kernel = [hinges = hinges](Run run, View<const double> scores,
                                          View<const int64_t> labels,
                                          View<const double> extra,
                                          View<double> terms) {
      const int64_t classes = scores.size(1);
      run.ForEach(scores.size(0), classes, [&](int64_t sample) {
        double sum = 0;
        hinges.ForEach(
            run, classes, scores.row(sample), labels.row(sample),
            RowOrNull(extra, sample),
            [&](int64_t, int64_t, double loss, double) { sum += loss; });
        terms.data()[sample] = sum / static_cast<double>(classes);
      });
    };
    const Tensor terms = call.Temporary(kCardlessF64, sizes);
    Launch(call, kernel, Reads(scores), Reads(labels), Reads(extra),
           Writes(terms));
    return terms;
  }

  Tensor Gradient(Call call, Tensor grad, Layout self,
                  ReductionMode mode) const {
    const double divisor =
        mode.Divisor(scores.size(0)) * static_cast<double>(scores.size(1));
    const auto kernel = [hinges = hinges, divisor](
                            Run run, View<const double> scores,
                            View<const int64_t> labels,
                            View<const double> extra, View<const double> grads,
                            View<double> result) {
      const int64_t classes = scores.size(1);
      run.ForEach(scores.size(0), classes, [&](int64_t sample) {
        double* slopes = result.data() + sample * classes;
        for (int64_t i = 0; i < classes; ++i) slopes[i] = 0;
        hinges.ForEach(run, classes, scores.row(sample), labels.row(sample),
                       RowOrNull(extra, sample),
                       [&](int64_t right, int64_t wrong, double, double slope) {
                         slopes[right] -= slope;
                         slopes[wrong] += slope;
                       });
        const double scale = grads.row(0)[sample] / divisor;
        for (int64_t i = 0; i < classes; ++i) slopes[i] *= scale;
      });
    };
    const Tensor result = call.Temporary(kCardlessF64, self.sizes());
    Launch(call, kernel, Reads(scores), Reads(labels), Reads(extra),
           Reads(mode.PerTerm(call.Cast(grad, kCardlessF64), scores.size(0))),
           Writes(result));
    return call.Cast(result, self.dtype());
  }

  static Row<const double> RowOrNull(View<const double> matrix, int64_t row) {
    return matrix ? matrix.row(row) : Row<const double>{};
  }

  Hinges hinges;
  Tensor scores;
  Tensor labels;
  Tensor extra;
};

// Fails the run and returns false unless `label` is in [least, classes).
inline bool IsValidLabel(Run run, int64_t label, int64_t least,
                         int64_t classes) {
  if (label >= least && label < classes) return true;
  run.Fail(kCardlessRuntimeError, "target ", label, " is out of range for ",
           classes, " classes");
  return false;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_MARGIN_H_
