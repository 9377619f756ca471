#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/regression.h"

namespace cardless {
namespace {

struct HuberLoss : OnFloats<2> {
  static constexpr auto kOp = "aten::huber_loss";
  static auto Apply(auto x, auto target, auto delta) {
    const auto gap = Abs(x - target);
    return Select(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta));
  }
  static Tensor Plan(Call call, Tensor self, Tensor target, int64_t reduction,
                     double delta) {
    call.Check(delta > 0,
               "huber_loss does not support non-positive values for delta.");
    call.CheckDtype(kFloats, self.dtype());
    const Tensor loss =
        RegressionLoss<HuberLoss>(call, self, target, reduction, delta);
    // Unlike the other losses, this one keeps the dtype of `self` instead of
    // the promoted dtype.
    return call.Destination() ? loss : call.Cast(loss, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(HuberLoss);

}  // namespace cardless
