#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/regression.h"

namespace cardless {
namespace {

struct MseLossBackward : OnFloats<3> {
  static constexpr auto kOp = "aten::mse_loss_backward";
  static auto Apply(auto grad, auto x, auto target, auto scale) {
    return 2 * scale * (x - target) * grad;
  }
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     int64_t reduction) {
    return RegressionGradient<MseLossBackward>(call, grad, self, target,
                                               reduction);
  }
};

}  // namespace

CARDLESS_EXPORT(MseLossBackward);

}  // namespace cardless
