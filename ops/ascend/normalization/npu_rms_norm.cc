// RMS norm and its gradient. Gemma's variant scales by 1 + gamma.

#include <array>

#include "ops/ascend/normalization/rms.h"

namespace cardless {
namespace {

template <typename Scaling>
struct RmsNormWith {
  static constexpr auto kSignature =
      "(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "self, reduced(self, range(-gamma.dim(), 0), True)";

  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor gamma,
                                    double eps) {
    NormalizedDims(call, "self", self, gamma);
    const Tensor y = call.Result(0, self.dtype(), self.sizes());
    return {y, RmsNormalize<Scaling>(call, y, self, gamma, eps)};
  }
};

struct RmsNorm : RmsNormWith<TimesGain> {
  static constexpr auto kOp = "npu::npu_rms_norm";
  static constexpr auto kBackward =
      "self, gamma: npu_rms_norm_backward(grad, self, gamma, result1)";
};

struct TimesOnePlusGain {
  static auto Apply(auto x, auto rstd, auto gamma) {
    return x * rstd * (1 + gamma);
  }
};

struct GemmaRmsNorm : RmsNormWith<TimesOnePlusGain> {
  static constexpr auto kOp = "npu::npu_gemma_rms_norm";
};

// vllm-ascend's own operator differs only in the names in its schema.
struct LibraryGemmaRmsNorm : GemmaRmsNorm {
  static constexpr auto kOp = "_C_ascend::npu_gemma_rms_norm";
  static constexpr auto kSignature =
      "(Tensor x, Tensor gamma, float epsilon=1e-06) -> (Tensor y, Tensor "
      "rstd)";
  static constexpr auto kSizes = "x, reduced(x, range(-gamma.dim(), 0), True)";
};

struct TripleProduct {
  static auto Apply(auto a, auto b, auto c) { return a * b * c; }
};

// The share of a row of the input that its gradient loses.
struct ShareOfInput {
  static auto Apply(auto rstd, auto sum, auto count) {
    return rstd * rstd * sum / count;
  }
};

struct RmsNormBackward {
  static constexpr auto kOp = "npu::npu_rms_norm_backward";
  static constexpr auto kSignature =
      "(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "self, gamma";
  static auto Apply(auto grad, auto gamma, auto x, auto rstd, auto share) {
    return (grad * gamma - x * share) * rstd;
  }

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor self,
                                    Tensor gamma, Tensor rstd) {
    const Trailing trailing = NormalizedDims(call, "self", self, gamma);
    AcceptLike(call, "dy", grad, "self", self);
    AcceptDtypes(call, "rstd", rstd, kWideFloats);
    AcceptShape(call, "rstd", rstd, trailing.RowSizes());
    const Dtype type = LaneType(self.dtype());
    const Tensor grad_self = call.Result(0, self.dtype(), self.sizes());
    const Tensor grad_gamma = call.Result(1, type, gamma.sizes());
    Rows rows(call, self, rstd.sizes());
    const auto sum = rows.Sum<TripleProduct>({grad, gamma, self});
    const auto share = rows.Map<ShareOfInput>({rstd, sum, gamma.numel()});
    rows.Map<RmsNormBackward>({grad, gamma, self, rstd, share}, grad_self);
    rows.Sum<TripleProduct>({grad, self, rstd}, grad_gamma);
    rows.Launch();
    return {grad_self, grad_gamma};
  }
};

}  // namespace

CARDLESS_EXPORT(RmsNorm, GemmaRmsNorm, LibraryGemmaRmsNorm, RmsNormBackward);

}  // namespace cardless
