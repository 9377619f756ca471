#include "ops/aten/optimizer/adam.h"

namespace cardless {
namespace {

struct FusedAdam : AdamPlan</*kDecoupled=*/false> {
  static constexpr auto kOp = "aten::_fused_adam_ aten::_fused_adam_.tensor_lr";
};

}  // namespace

CARDLESS_EXPORT(FusedAdam);

}  // namespace cardless
