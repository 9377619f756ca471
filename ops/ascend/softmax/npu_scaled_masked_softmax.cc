// A softmax of scaled scores, in which masked scores become -10000, and its
// gradient.

#include "ops/lib/common/refusals.h"
#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

void AcceptScores(Call call, const char* name, Tensor scores, Tensor mask,
                  bool fixed_triu_mask) {
  AcceptDtypes(call, name, scores, kFloats);
  AcceptRanks(call, name, scores, 1, kCardlessMaxRank);
  AcceptDtypes(call, "mask", mask, kBools | kIntegers);
  AcceptBroadcast(call, "mask", mask, scores.sizes());
  NotImplementedIf(call, fixed_triu_mask, "`fixed_triu_mask`");
}

struct ScaledMaskedSoftmax {
  static constexpr auto kOp = "npu::npu_scaled_masked_softmax";
  static constexpr auto kSignature =
      "(Tensor x, Tensor mask, Scalar scale=1, bool fixed_triu_mask=False) -> "
      "Tensor";
  static constexpr auto kBackward =
      "x: npu_scaled_masked_softmax_backward(grad, result, mask, scale, "
      "fixed_triu_mask)";
  static constexpr auto kSizes = "x";
  // The fill value is finite, so a fully masked row becomes uniform instead of
  // NaN.
  static auto Apply(auto x, auto mask, auto scale) {
    return Select(mask == 0, x * scale, -10000);
  }

  static Tensor Plan(Call call, Tensor x, Tensor mask, double scale,
                     bool fixed_triu_mask) {
    AcceptScores(call, "x", x, mask, fixed_triu_mask);
    Rows rows(call, x, RowSizes(call, x, -1));
    return LaunchSoftmax(rows, rows.Map<ScaledMaskedSoftmax>({x, mask, scale}),
                         call.Result(0, x.dtype(), x.sizes()));
  }
};

struct ScaledMaskedSoftmaxBackward {
  static constexpr auto kOp = "npu::npu_scaled_masked_softmax_backward";
  static constexpr auto kSignature =
      "(Tensor y_grad, Tensor y, Tensor mask, Scalar scale, bool "
      "fixed_triu_mask) -> Tensor";
  static constexpr auto kSizes = "y";
  static auto Apply(auto grad, auto y, auto sum, auto mask, auto scale) {
    return Select(mask == 0, y * (grad - sum) * scale, 0);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor y, Tensor mask,
                     double scale, bool fixed_triu_mask) {
    AcceptScores(call, "y", y, mask, fixed_triu_mask);
    AcceptLike(call, "y_grad", grad, "y", y);
    const Tensor result = call.Result(0, y.dtype(), y.sizes());
    Rows rows(call, y, RowSizes(call, y, -1));
    rows.Map<ScaledMaskedSoftmaxBackward>(
        {grad, y, rows.Sum<Product>({grad, y}), mask, scale}, result);
    rows.Launch();
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(ScaledMaskedSoftmax, ScaledMaskedSoftmaxBackward);

}  // namespace cardless
