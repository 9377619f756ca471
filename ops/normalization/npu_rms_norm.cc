#include <array>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/normalization/standardize.h"
#include "ops/normalization/trailing.h"

namespace cardless {
namespace {

struct InverseRootMeanSquare : Summation<kFloats> {
  static auto Lift(auto x) { return x * x; }
  static auto Finish(auto sum, auto count, auto eps) {
    return 1 / Sqrt(sum / count + eps);
  }
};

struct RmsNorm : OnFloats<3> {
  static constexpr auto kOp = "npu::npu_rms_norm";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "self, gamma: npu_rms_norm_backward(grad, self, gamma, result1)";
  static auto Apply(auto x, auto rstd, auto gamma) { return x * rstd * gamma; }

  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor gamma,
                                    double eps) {
    const Trailing trailing(call, self, gamma.sizes());
    ParameterDtype(call, self, gamma);
    const Dtype type = LaneType(self.dtype());
    const Tensor rstd = Reduce<InverseRootMeanSquare>(
        call, call.Result(1, type, trailing.RowSizes()), type, {self},
        gamma.numel(), eps);
    return {Map<RmsNorm>(call, {self, rstd, gamma},
                         call.Result(0, self.dtype(), self.sizes())),
            rstd};
  }
};

struct SumOfProducts : Summation<kFloats> {
  static auto Lift(auto a, auto b, auto c) { return a * b * c; }
};

struct RmsNormBackward : OnFloats<6> {
  static constexpr auto kOp = "npu::npu_rms_norm_backward";
  static constexpr auto kSignature =
      "(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)";
  static auto Apply(auto grad, auto gamma, auto x, auto rstd, auto sum,
                    auto count) {
    return (grad * gamma - x * (rstd * rstd * sum / count)) * rstd;
  }

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor self,
                                    Tensor gamma, Tensor rstd) {
    const Trailing trailing(call, self, gamma.sizes());
    call.CheckShape("dy", grad, self.sizes());
    call.CheckShape("rstd", rstd, trailing.RowSizes());
    const Dtype type = LaneType(self.dtype());
    const Tensor sum = Reduce<SumOfProducts>(
        call, call.Temporary(type, rstd.sizes()), type, {grad, gamma, self});
    const Tensor grad_gamma = call.Result(1, type, gamma.sizes());
    Reduce<SumOfProducts>(call, trailing.Broadcast("gamma", grad_gamma), type,
                          {grad, self, rstd});
    return {Map<RmsNormBackward>(call,
                                 {grad, gamma, self, rstd, sum, gamma.numel()},
                                 call.Result(0, self.dtype(), self.sizes())),
            grad_gamma};
  }
};

}  // namespace

CARDLESS_EXPORT(RmsNorm, RmsNormBackward);

}  // namespace cardless
