// DeepSeek's rotary position embedding, which also deinterleaves its input.

#include "ops/ascend/rotary/rotation.h"

namespace cardless {
namespace {

struct InterleaveRope {
  static constexpr auto kOp = "npu::npu_interleave_rope";
  static constexpr auto kSignature =
      "(Tensor x, Tensor cos, Tensor sin) -> Tensor";
  static constexpr auto kSizes = "x";

  static Tensor Plan(Call call, Tensor x, Tensor cos, Tensor sin) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRank(call, "x", x, 4);
    return DeinterleaveAndRotate(call, call.Result(0, x.dtype(), x.sizes()), x,
                                 cos, sin);
  }
};

}  // namespace

CARDLESS_EXPORT(InterleaveRope);

}  // namespace cardless
