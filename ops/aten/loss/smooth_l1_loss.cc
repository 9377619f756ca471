#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/regression.h"

namespace cardless {
namespace {

struct SmoothL1Loss : OnFloats<2> {
  static constexpr auto kOp = "aten::smooth_l1_loss";
  static auto Apply(auto x, auto target, auto beta) {
    const auto gap = Abs(x - target);
    return Select(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta);
  }
  static Tensor Plan(Call call, Tensor self, Tensor target, int64_t reduction,
                     double beta) {
    call.Check(beta >= 0,
               "smooth_l1_loss does not support negative values for beta.");
    return RegressionLoss<SmoothL1Loss>(call, self, target, reduction, beta);
  }
};

}  // namespace

CARDLESS_EXPORT(SmoothL1Loss);

}  // namespace cardless
