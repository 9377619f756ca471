// An in-place softmax for attention scores, and its in-place gradient.

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct AttnSoftmax {
  static constexpr auto kOp = "npu::npu_attn_softmax_";
  static constexpr auto kSignature = "(Tensor(a!) self) -> Tensor(a!)";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor self) {
    AcceptDtypes(call, "self", self, kFloats);
    return call.Copy(self, Invoke(call, "aten::_softmax", self, -1, false));
  }
};

// Overwrites the probabilities with the gradient of their logits. `grad_output`
// is the gradient of probabilities @ values.
struct AttnSoftmaxBackward {
  static constexpr auto kOp = "npu::npu_attn_softmax_backward_";
  static constexpr auto kSignature =
      "(Tensor(a!) self, Tensor grad_output, Tensor values) -> Tensor(a!)";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor self, Tensor grad, Tensor values) {
    AcceptDtypes(call, "self", self, kFloats);
    AcceptDtypeOf(call, "grad_output", grad, "self", self);
    AcceptDtypeOf(call, "values", values, "self", self);
    AcceptRanks(call, "values", values, 2, kCardlessMaxRank);
    const Tensor product =
        Invoke(call, "aten::matmul", grad, values.MoveLast(values.rank() - 2));
    AcceptShape(call, "self", self, product.sizes());
    return call.Copy(self, Invoke(call, "aten::_softmax_backward_data", product,
                                  self, -1, self.dtype()));
  }
};

}  // namespace

CARDLESS_EXPORT(AttnSoftmax, AttnSoftmaxBackward);

}  // namespace cardless
