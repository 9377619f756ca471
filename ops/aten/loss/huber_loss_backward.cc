#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/regression.h"

namespace cardless {
namespace {

struct HuberLossBackward : OnFloats<3> {
  static constexpr auto kOp = "aten::huber_loss_backward";
  static auto Apply(auto grad, auto x, auto target, auto scale, auto delta) {
    return scale * Min(delta, Max(-delta, x - target)) * grad;
  }
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     int64_t reduction, double delta) {
    return RegressionGradient<HuberLossBackward>(call, grad, self, target,
                                                 reduction, delta);
  }
};

}  // namespace

CARDLESS_EXPORT(HuberLossBackward);

}  // namespace cardless
