// Cross entropy against a distribution of labels per row, and its gradient.

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

Tensor LogProbabilities(Call call, Tensor self, Tensor labels) {
  AcceptRank(call, "self", self, 2);
  AcceptDtypes(call, "self", self, kFloats);
  AcceptDtypes(call, "labels", labels, kFloats);
  AcceptShape(call, "labels", labels, self.sizes());
  return Invoke(call, "aten::_log_softmax",
                call.Cast(self, LaneType(self.dtype())), 1, false);
}

struct SoftCrossEntropy : InnerProduct<kFloats> {
  static constexpr auto kOp = "npu::npu_softmax_cross_entropy_with_logits";
  static constexpr auto kSignature = "(Tensor self, Tensor labels) -> Tensor";
  static constexpr auto kBackward =
      "self: npu_softmax_cross_entropy_with_logits_backward(grad, self, "
      "labels)";
  static constexpr auto kSizes = "[self.size(0)]";
  static auto Finish(auto sum) { return -sum; }

  static Tensor Plan(Call call, Tensor self, Tensor labels) {
    const Tensor logs = LogProbabilities(call, self, labels);
    const Tensor loss = call.Result(0, self.dtype(), {self.size(0)});
    Reduce<SoftCrossEntropy>(call, loss.Unsqueeze(1), logs.dtype(),
                             {logs, labels});
    return loss;
  }
};

// As on the card, this gradient assumes that each row of labels sums to 1.
struct SoftCrossEntropyBackward : OnFloats<3> {
  static constexpr auto kOp =
      "npu::npu_softmax_cross_entropy_with_logits_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, Tensor labels) -> Tensor";
  static constexpr auto kSizes = "self";
  static auto Apply(auto grad, auto log, auto label) {
    return grad * (Exp(log) - label);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor labels) {
    const Tensor logs = LogProbabilities(call, self, labels);
    AcceptShape(call, "grad", grad, {self.size(0)});
    return Map<SoftCrossEntropyBackward>(
        call, {grad.Unsqueeze(1), logs, labels},
        call.Result(0, self.dtype(), self.sizes()));
  }
};

}  // namespace

CARDLESS_EXPORT(SoftCrossEntropy, SoftCrossEntropyBackward);

}  // namespace cardless
