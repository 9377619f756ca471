#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/regression.h"

namespace cardless {
namespace {

struct SmoothL1LossBackward : OnFloats<3> {
  static constexpr auto kOp = "aten::smooth_l1_loss_backward";
  static auto Apply(auto grad, auto x, auto target, auto scale, auto beta) {
    const auto gap = x - target;
    return scale * Select(Abs(gap) >= beta, Sign(gap), gap / beta) * grad;
  }
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     int64_t reduction, double beta) {
    return RegressionGradient<SmoothL1LossBackward>(call, grad, self, target,
                                                    reduction, beta);
  }
};

}  // namespace

CARDLESS_EXPORT(SmoothL1LossBackward);

}  // namespace cardless
