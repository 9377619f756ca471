#include <cstdint>

#include "ops/aten/loss/multilabel_margin.h"
#include "ops/aten/loss/reduction_mode.h"
#include "ops/lib/common/interval.h"

namespace cardless {
namespace {

struct MultilabelMarginLossBackward {
  static constexpr auto kOp = "aten::multilabel_margin_loss_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     int64_t reduction, Tensor is_target) {
    const auto loss = MultilabelMargin(call, self, target, is_target);
    CheckInterval(call, loss.extra, 0, 1,
                  "is_target has to be between 0 and 1");
    return loss.Gradient(call, grad, self, ReductionMode(call, reduction));
  }
};

}  // namespace

CARDLESS_EXPORT(MultilabelMarginLossBackward);

}  // namespace cardless
