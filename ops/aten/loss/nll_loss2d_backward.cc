#include "ops/aten/loss/nll.h"

namespace cardless {
namespace {

struct NllLoss2dBackward : NllBackward</*kImages=*/true> {
  static constexpr auto kOp = "aten::nll_loss2d_backward";
};

}  // namespace

CARDLESS_EXPORT(NllLoss2dBackward);

}  // namespace cardless
