#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/regression.h"

namespace cardless {
namespace {

struct MseLoss : OnFloats<2> {
  static constexpr auto kOp = "aten::mse_loss";
  static auto Apply(auto x, auto target) { return (x - target) * (x - target); }
  static Tensor Plan(Call call, Tensor self, Tensor target, int64_t reduction) {
    return RegressionLoss<MseLoss>(call, self, target, reduction);
  }
};

}  // namespace

CARDLESS_EXPORT(MseLoss);

}  // namespace cardless
