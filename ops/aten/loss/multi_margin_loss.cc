#include <cstdint>

#include "ops/aten/loss/multi_margin.h"
#include "ops/aten/loss/reduction_mode.h"

namespace cardless {
namespace {

struct MultiMarginLoss {
  static constexpr auto kOp = "aten::multi_margin_loss";
  static Tensor Plan(Call call, Tensor self, Tensor target, double p,
                     double margin, Tensor weight, int64_t reduction) {
    const Tensor terms = MultiMargin(call, self, target, p, margin, weight)
                             .Terms(call, target.sizes());
    return ReductionMode(call, reduction).Apply(terms, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(MultiMarginLoss);

}  // namespace cardless
