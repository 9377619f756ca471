#include "core/plugin/contraction.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Computes C += x^T weight, which accumulates a linear layer's weight gradient.
struct MatmulAddFp32 {
  static constexpr auto kOp = "atb::_npu_matmul_add_fp32";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor(a!) C) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor weight, Tensor c) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRank(call, "x", x, 2);
    AcceptDtypes(call, "weight", weight, kFloats);
    AcceptRank(call, "weight", weight, 2);
    AcceptShape(call, "weight", weight, {x.size(0), weight.size(1)});
    AcceptDtypes(call, "C", c, kFloats);
    AcceptShape(call, "C", c, {x.size(1), weight.size(1)});
    // The result goes through a copy, because that refuses a `C` that overlaps
    // itself.
    call.Copy(c, Contract(call, {}, call.Temporary(c.dtype(), c.sizes()),
                          x.Arrange({1, 0}), weight, c));
  }
};

}  // namespace

CARDLESS_EXPORT(MatmulAddFp32);

}  // namespace cardless
