#include "ops/aten/loss/nll.h"

namespace cardless {
namespace {

struct NllLoss : NllForward</*kImages=*/false> {
  static constexpr auto kOp = "aten::nll_loss_forward";
};

}  // namespace

CARDLESS_EXPORT(NllLoss);

}  // namespace cardless
