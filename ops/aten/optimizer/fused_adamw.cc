#include "ops/aten/optimizer/adam.h"

namespace cardless {
namespace {

struct FusedAdamW : AdamPlan</*kDecoupled=*/true> {
  static constexpr auto kOp =
      "aten::_fused_adamw_ aten::_fused_adamw_.tensor_lr";
};

}  // namespace

CARDLESS_EXPORT(FusedAdamW);

}  // namespace cardless
