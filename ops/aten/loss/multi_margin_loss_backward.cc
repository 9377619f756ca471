#include <cstdint>

#include "ops/aten/loss/multi_margin.h"
#include "ops/aten/loss/reduction_mode.h"

namespace cardless {
namespace {

struct MultiMarginLossBackward {
  static constexpr auto kOp = "aten::multi_margin_loss_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     double p, double margin, Tensor weight,
                     int64_t reduction) {
    return MultiMargin(call, self, target, p, margin, weight)
        .Gradient(call, grad, self, ReductionMode(call, reduction));
  }
};

}  // namespace

CARDLESS_EXPORT(MultiMarginLossBackward);

}  // namespace cardless
