#include "ops/aten/loss/nll.h"

namespace cardless {
namespace {

struct NllLoss2d : NllForward</*kImages=*/true> {
  static constexpr auto kOp = "aten::nll_loss2d_forward";
};

}  // namespace

CARDLESS_EXPORT(NllLoss2d);

}  // namespace cardless
