// RMS norm of a residual sum, which also returns the sum.

#include <array>

#include "ops/ascend/normalization/rms.h"

namespace cardless {
namespace {

struct Residual {
  static auto Apply(auto x1, auto x2) { return x1 + x2; }
};

// Writes the sum and its norm `y`, plus `beta` if there is one. In place, `y`
// is `x1` and `sum` is `x2`. Returns the reciprocal root mean square.
Tensor AddAndNormalize(Call call, Tensor y, Tensor sum, Tensor x1, Tensor x2,
                       Tensor gamma, double eps, Tensor beta = {}) {
  const Shape sizes = NormalizedDims(call, "x1", x1, gamma).RowSizes();
  AcceptDtypes(call, "x2", x2, kFloats);
  AcceptShape(call, "x2", x2, x1.sizes());
  const Tensor rstd = call.Temporary(LaneType(sum.dtype()), sizes);
  Rows rows(call, x1, sizes);
  const auto x = rows.Map<Residual>({x1, x2}, sum);
  const auto scale = InverseRms(rows, x, gamma.numel(), eps, rstd);
  const auto norm = rows.Map<TimesGain>({x, scale, gamma}, y);
  if (beta) rows.Map<Residual>({norm, beta}, y);
  rows.Launch();
  return rstd;
}

struct AddRmsNorm {
  static constexpr auto kOp = "npu::npu_add_rms_norm";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, "
      "Tensor, Tensor)";
  static constexpr auto kSizes =
      "x1, reduced(x1, range(-gamma.dim(), 0), True), x1";

  static std::array<Tensor, 3> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, double eps) {
    const Tensor y = call.Temporary(x1.dtype(), x1.sizes());
    const Tensor sum = call.Temporary(x1.dtype(), x1.sizes());
    return {y, AddAndNormalize(call, y, sum, x1, x2, gamma, eps), sum};
  }
};

struct AddRmsNormInPlace {
  static constexpr auto kOp = "npu::npu_add_rms_norm_v2";
  static constexpr auto kSignature =
      "(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, float epsilon=1e-06) -> "
      "Tensor";
  static constexpr auto kSizes = "reduced(x1, range(-gamma.dim(), 0), True)";

  static Tensor Plan(Call call, Tensor x1, Tensor x2, Tensor gamma,
                     double eps) {
    return AddAndNormalize(call, x1, x2, x1, x2, gamma, eps);
  }
};

struct AddRmsNormFunctional {
  static constexpr auto kOp = "npu::npu_add_rms_norm_v2_functional";
  static constexpr auto kSignature = AddRmsNorm::kSignature;
  static constexpr auto kSizes =
      "reduced(x1, range(-gamma.dim(), 0), True), x1, x1";

  static std::array<Tensor, 3> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, double eps) {
    const auto [y, rstd, sum] = AddRmsNorm::Plan(call, x1, x2, gamma, eps);
    return {rstd, y, sum};
  }
};

struct AddRmsNormCast {
  static constexpr auto kOp = "npu::npu_add_rms_norm_cast";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, "
      "Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "x1, x1, reduced(x1, range(-gamma.dim(), 0), True), x1";

  static std::array<Tensor, 4> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, double eps) {
    const Tensor y = call.Temporary(kCardlessF32, x1.sizes());
    const Tensor sum = call.Temporary(x1.dtype(), x1.sizes());
    const Tensor rstd = AddAndNormalize(call, y, sum, x1, x2, gamma, eps);
    return {y, call.Copy(call.Result(1, x1.dtype(), x1.sizes()), y), rstd, sum};
  }
};

// vllm-ascend's own operator, which each of its decoder layers calls.
struct AddRmsNormBias {
  static constexpr auto kOp = "_C_ascend::npu_add_rms_norm_bias";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, Tensor? beta=None, "
      "float epsilon=1e-06) -> (Tensor y, Tensor rstd, Tensor x)";
  static constexpr auto kSizes = AddRmsNorm::kSizes;

  static std::array<Tensor, 3> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, Tensor beta, double eps) {
    AcceptLike(call, "beta", beta, "gamma", gamma);
    const Tensor y = call.Temporary(x1.dtype(), x1.sizes());
    const Tensor sum = call.Temporary(x1.dtype(), x1.sizes());
    return {y, AddAndNormalize(call, y, sum, x1, x2, gamma, eps, beta), sum};
  }
};

}  // namespace

CARDLESS_EXPORT(AddRmsNorm, AddRmsNormInPlace, AddRmsNormFunctional,
                AddRmsNormCast, AddRmsNormBias);

}  // namespace cardless
