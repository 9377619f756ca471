// Implements the `reduction` argument of the losses: none, mean or sum.

#ifndef CARDLESS_OPS_ATEN_LOSS_REDUCTION_MODE_H_
#define CARDLESS_OPS_ATEN_LOSS_REDUCTION_MODE_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "core/plugin/reduction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

class ReductionMode {
 public:
  ReductionMode(Call call, int64_t code) : call_(call), code_(code) {
    call.Check(code >= kNone && code <= kSum, code,
               " is not a valid value for reduction");
  }

  bool is_none() const { return code_ == kNone; }
  bool is_mean() const { return code_ == kMean; }

  // Returns the divisor for a sum of `count` terms.
  double Divisor(int64_t count) const {
    return is_mean() ? static_cast<double>(count) : 1;
  }

  // Reduces `terms` to the loss. The loss has `dtype`, unless a floating-point
  // `out=` tensor has another.
  template <typename Quotient = Average>
  Tensor Apply(Tensor terms, Dtype dtype) const {
    if (const Tensor out = call_.Destination(); out && IsFloat(out.dtype()))
      dtype = out.dtype();
    if (is_none()) return call_.Cast(terms, dtype);
    const Tensor loss = call_.Result(0, dtype, {});
    Reduce<Quotient>(call_, loss.Expand(Shape::Filled(terms.rank(), 1)),
                     terms.dtype(), {terms}, Divisor(terms.numel()));
    return loss;
  }

  // Broadcasts the gradient of the loss to its `count` terms. The caller still
  // has to apply Divisor().
  Tensor PerTerm(Tensor grad, int64_t count) const {
    call_.Check(grad.numel() == (is_none() ? count : 1),
                "expected grad_output of ", is_none() ? count : 1,
                " elements, but got shape ", grad.sizes());
    return call_.Flatten(grad).Expand({count});
  }

 private:
  static constexpr int64_t kNone = 0;
  static constexpr int64_t kMean = 1;
  static constexpr int64_t kSum = 2;

  Call call_;
  int64_t code_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_REDUCTION_MODE_H_
