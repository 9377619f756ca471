#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/reduction_mode.h"

namespace cardless {
namespace {

struct BinaryCrossEntropyWithLogits : OnFloats<4> {
  static constexpr auto kOp = "aten::binary_cross_entropy_with_logits";
  // PyTorch has a composite for this operator, but it would round fp16 and bf16
  // after every step.
  static auto Apply(auto x, auto target, auto weight, auto positive_weight) {
    const auto log_sigmoid = Min(0, x) - Log1p(Exp(-Abs(x)));
    return weight * ((1 - target) * x -
                     Fma(positive_weight - 1, target, 1) * log_sigmoid);
  }

  static Tensor Plan(Call call, Tensor self, Tensor target, Value weight,
                     Value positive_weight, int64_t reduction) {
    const ReductionMode mode(call, reduction);
    call.Check(IsFloat(self.dtype()) && IsFloat(target.dtype()),
               "expected floating-point logits and targets, but got ",
               self.dtype(), " and ", target.dtype());
    const Tensor terms =
        call.Temporary(LaneType(target.dtype()), target.sizes());
    Map<BinaryCrossEntropyWithLogits>(call,
                                      {call.Cast(self, terms.dtype()), target,
                                       weight.Or(1), positive_weight.Or(1)},
                                      terms);
    return mode.Apply(terms, target.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(BinaryCrossEntropyWithLogits);

}  // namespace cardless
