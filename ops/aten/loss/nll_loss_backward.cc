#include "ops/aten/loss/nll.h"

namespace cardless {
namespace {

struct NllLossBackward : NllBackward</*kImages=*/false> {
  static constexpr auto kOp = "aten::nll_loss_backward";
};

}  // namespace

CARDLESS_EXPORT(NllLossBackward);

}  // namespace cardless
