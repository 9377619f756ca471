#include "core/plugin/contraction.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// C += x^T weight, which accumulates the gradient of a linear layer.
struct MatmulAddFp32 {
  static constexpr auto kOp = "atb::_npu_matmul_add_fp32";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor(a!) C) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor weight, Tensor c) {
    AcceptDtypes(call, "x", x, kHalves);
    AcceptRank(call, "x", x, 2);
    AcceptDtypeOf(call, "weight", weight, "x", x);
    AcceptRank(call, "weight", weight, 2);
    AcceptShape(call, "weight", weight, {x.size(0), weight.size(1)});
    AcceptDtypes(call, "C", c, kWideFloats);
    AcceptShape(call, "C", c, {x.size(1), weight.size(1)});
    // By way of a copy, which refuses a `C` that overlaps itself.
    call.Copy(c, Contract(call, {}, call.Temporary(c.dtype(), c.sizes()),
                          x.Arrange({1, 0}), weight, c));
  }
};

}  // namespace

CARDLESS_EXPORT(MatmulAddFp32);

}  // namespace cardless
