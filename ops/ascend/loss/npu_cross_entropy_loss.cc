#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// (1 - smoothing) of the target's part, and an even share of every class's.
struct SmoothedLabel : OnFloats<4> {
  static auto Apply(auto own, auto spread, auto weight, auto counts,
                    auto smoothing, auto classes) {
    return own * (1 - smoothing) -
           Select(counts == 0, 0, spread * weight * (smoothing / classes));
  }
};

// The options that the loss and its gradient share. Its methods take and give
// the lane type.
class CrossEntropy {
 public:
  CrossEntropy(Call call, const char* name, Tensor scores, Tensor target,
               Tensor weight, Text reduction, int64_t ignore_index,
               double smoothing)
      : call_(call),
        target_(target),
        weight_(call.Cast(weight, LaneType(scores.dtype()))),
        reduction_(
            AcceptWords(call, "reduction", reduction, {"none", "mean", "sum"})),
        // On the card a negative one ignores nothing, not even itself.
        ignored_(ignore_index < 0 ? INT64_MIN : ignore_index),
        smoothing_(smoothing) {
    AcceptDtypes(call, name, scores, kFloats);
    AcceptRank(call, name, scores, 2);
    AcceptNonEmpty(call, name, scores);
    AcceptDtypes(call, "target", target, kLongIndex);
    AcceptShape(call, "target", target, {scores.size(0)});
    AcceptDtypes(call, "weight", weight, kWideFloats);
    AcceptShape(call, "weight", weight, {scores.size(1)});
    call.Check(ignore_index < scores.size(1), "`ignore_index` is ",
               ignore_index, ", but has to be less than ", scores.size(1));
    call.Check(smoothing >= 0 && smoothing < 1, "`label_smoothing` is ",
               smoothing, ", but has to be in [0, 1)");
  }

  Shape LossSizes() const {
    return {reduction_ == kNone ? target_.size(0) : 1};
  }

  Tensor Loss(Tensor log_prob) const {
    Tensor loss = Picked(log_prob, kNone)[0];
    if (smoothing_ > 0) {
      const Tensor spread =
          weight_ ? Invoke(call_, "aten::mv", log_prob, weight_)
                  : Invoke(call_, "aten::sum.dim_IntList", log_prob, Shape{1});
      loss = Map<SmoothedLabel>(
          call_, {loss, spread, 1, Counts(), smoothing_, log_prob.size(1)});
    }
    if (reduction_ == kNone) return loss;
    return Averaged(
        Invoke(call_, "aten::sum.dim_IntList", loss, Shape{0}, true), log_prob);
  }

  // Of the logarithms of the probabilities.
  Tensor Gradient(Tensor grad, Tensor log_prob) const {
    const Tensor per_row = Averaged(grad, log_prob).Expand(target_.sizes());
    const Tensor own =
        Invoke(call_, "aten::nll_loss_backward", per_row, log_prob, target_,
               weight_, kNone, ignored_, Picked(log_prob, kNone)[1]);
    if (smoothing_ == 0) return own;
    return Map<SmoothedLabel>(
        call_,
        {own, per_row.Unsqueeze(1), Value(weight_).Or(1), Counts().Unsqueeze(1),
         smoothing_, log_prob.size(1)},
        own);
  }

 private:
  // PyTorch's numbers for the reductions.
  static constexpr int kNone = 0;
  static constexpr int kMean = 1;

  // The loss without smoothing, and the weight of all targets.
  std::array<Tensor, 2> Picked(Tensor log_prob, int reduction) const {
    return Invoke<2>(call_, "aten::nll_loss_forward", log_prob, target_,
                     weight_, reduction, ignored_);
  }

  Tensor Counts() const {
    return Invoke(call_, "aten::ne.Scalar", target_, ignored_);
  }

  Tensor Averaged(Tensor sum, Tensor log_prob) const {
    if (reduction_ != kMean) return sum;
    return Invoke(call_, "aten::div.Tensor", sum, Picked(log_prob, kMean)[1]);
  }

  Call call_;
  Tensor target_;
  Tensor weight_;
  int reduction_;
  int64_t ignored_;
  double smoothing_;
};

struct CrossEntropyLoss {
  static constexpr auto kOp = "npu::npu_cross_entropy_loss";
  static constexpr auto kSignature =
      "(Tensor input, Tensor target, Tensor? weight=None, str "
      "reduction='mean', int ignore_index=-100, float label_smoothing=0.0, "
      "float lse_square_scale_for_zloss=0.0, bool return_zloss=False) -> "
      "(Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "input: npu_cross_entropy_loss_backward(grad0, result1, target, weight, "
      "None, None, reduction, ignore_index, label_smoothing)";
  static constexpr auto kSizes =
      "[input.size(0) if reduction == 'none' else 1], input, [0], [0]";

  static std::array<Tensor, 4> Plan(Call call, Tensor input, Tensor target,
                                    Tensor weight, Text reduction,
                                    int64_t ignore_index, double smoothing,
                                    double zloss_scale, bool return_zloss) {
    const CrossEntropy entropy(call, "input", input, target, weight, reduction,
                               ignore_index, smoothing);
    AcceptDefault(call, "lse_square_scale_for_zloss", zloss_scale == 0);
    AcceptDefault(call, "return_zloss", !return_zloss);
    const Dtype dtype = input.dtype();
    const Tensor log_prob = Invoke(call, "aten::_log_softmax",
                                   call.Cast(input, LaneType(dtype)), 1, false);
    return {call.Cast(entropy.Loss(log_prob), dtype),
            call.Cast(log_prob, dtype), call.Result(2, dtype, {0}),
            call.Result(3, dtype, {0})};
  }
};

struct CrossEntropyLossBackward {
  static constexpr auto kOp = "npu::npu_cross_entropy_loss_backward";
  static constexpr auto kSignature =
      "(Tensor grad_loss, Tensor log_prob, Tensor target, Tensor? weight=None, "
      "Tensor? grad_zloss=None, Tensor? lse_for_zloss=None, str "
      "reduction='mean', int ignore_index=-100, float label_smoothing=0.0, "
      "float lse_square_scale_for_zloss=0.0) -> Tensor";
  static constexpr auto kSizes = "log_prob";

  static Tensor Plan(Call call, Tensor grad, Tensor log_prob, Tensor target,
                     Tensor weight, Tensor grad_zloss, Tensor lse,
                     Text reduction, int64_t ignore_index, double smoothing,
                     double zloss_scale) {
    const CrossEntropy entropy(call, "log_prob", log_prob, target, weight,
                               reduction, ignore_index, smoothing);
    AcceptDefault(call, "grad_zloss", !grad_zloss || grad_zloss.numel() == 0);
    AcceptDefault(call, "lse_for_zloss", !lse || lse.numel() == 0);
    AcceptDefault(call, "lse_square_scale_for_zloss", zloss_scale == 0);
    AcceptDtypeOf(call, "grad_loss", grad, "log_prob", log_prob);
    if (grad.rank() == 0) grad = grad.Unsqueeze(0);
    AcceptShape(call, "grad_loss", grad, entropy.LossSizes());
    const Dtype type = LaneType(grad.dtype());
    log_prob = call.Cast(log_prob, type);
    return call.Cast(Invoke(call, "aten::_log_softmax_backward_data",
                            entropy.Gradient(call.Cast(grad, type), log_prob),
                            log_prob, 1, type),
                     grad.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(CrossEntropyLoss, CrossEntropyLossBackward);

}  // namespace cardless
