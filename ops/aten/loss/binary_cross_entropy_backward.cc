#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/reduction_mode.h"

namespace cardless {
namespace {

struct BinaryCrossEntropyBackward : OnFloats<4> {
  static constexpr auto kOp = "aten::binary_cross_entropy_backward";

  static auto Apply(auto grad, auto x, auto target, auto weight, auto scale) {
    return grad * (x - target) / Max(1e-12F, (1 - x) * x) * weight * scale;
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     Tensor weight, int64_t reduction) {
    call.CheckSameDtype(self, target);
    const double scale =
        1 / ReductionMode(call, reduction).Divisor(self.numel());
    return Map<BinaryCrossEntropyBackward>(
        call, {grad, self, target, Value(weight).Or(1), scale},
        call.ResultLike(0, self.dtype(), self));
  }
};

}  // namespace

CARDLESS_EXPORT(BinaryCrossEntropyBackward);

}  // namespace cardless
