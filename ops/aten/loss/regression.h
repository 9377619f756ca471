// The plans of the losses that depend on the difference between input and
// target: MSE, Huber and smooth L1.

#ifndef CARDLESS_OPS_ATEN_LOSS_REGRESSION_H_
#define CARDLESS_OPS_ATEN_LOSS_REGRESSION_H_

#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/reduction_mode.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// `Op` has Apply(input, target, parameters...), which returns one element's
// loss.
template <typename Op>
Tensor RegressionLoss(Call call, Tensor self, Tensor target, int64_t reduction,
                      auto... parameters) {
  const ReductionMode mode(call, reduction);
  const Tensor terms = Map<Op>(call, {self, target, parameters...},
                               mode.is_none() ? call.Destination() : Tensor());
  return mode.Apply(terms, terms.dtype());
}

// `Op` has Apply(grad, input, target, scale, parameters...), which returns one
// element's gradient.
template <typename Op>
Tensor RegressionGradient(Call call, Tensor grad, Tensor self, Tensor target,
                          int64_t reduction, auto... parameters) {
  const double scale = 1 / ReductionMode(call, reduction).Divisor(self.numel());
  return Map<Op>(call, {grad, self, target, scale, parameters...},
                 call.Destination());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_REGRESSION_H_
