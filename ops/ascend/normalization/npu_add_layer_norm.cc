// Layer norm of a residual sum. DeepNorm is the variant that weights one
// addend.

#include <array>

#include "core/plugin/rows.h"
#include "ops/ascend/normalization/rms.h"
#include "ops/lib/normalization/standardize_backward.h"

namespace cardless {
namespace {

// Gives alpha * x + y twice: once for the next passes, and once to be stored.
struct ScaledSum {
  static auto Apply(auto x, auto y, auto alpha) {
    const auto sum = Fma(x, alpha, y);
    return std::array{sum, sum};
  }
};

// The gradients of x and y, from those of the sum through the norm and
// directly.
struct AddendGradients {
  static auto Apply(auto through_norm, auto direct, auto alpha) {
    const auto total = through_norm + direct;
    return std::array{total * alpha, total};
  }
};

// Computes the layer norm of alpha * x + residual. Every step is in float32, or
// in float64 for a float64 `x`.
struct NormOfSum {
  // Writes the norm to `y`, and the sum to `sum` if that is present. Returns
  // the mean and the reciprocal standard deviation.
  std::array<Tensor, 2> Forward(Tensor y, Tensor sum, Tensor beta,
                                double eps) const {
    AcceptDtypes(call, "beta", beta, kFloats);
    AcceptShape(call, "beta", beta, gamma.sizes());
    Rows rows(call, x, RowSizes());
    const auto kept =
        rows.Map<ScaledSum>({x, residual, alpha}, Tensor(), sum)[0];
    const auto statistics =
        Standardize(call, rows, y, kept, gamma, beta, RowSizes(), eps);
    rows.Launch();
    return statistics;
  }

  // Returns the gradients of x, the residual, gamma and beta. `grad_sum` is the
  // gradient of the returned sum, and may be absent.
  std::array<Tensor, 4> Backward(Tensor grad, Tensor grad_sum, Tensor mean,
                                 Tensor rstd, Dtype residual_dtype) const {
    const Dtype type = LaneType(x.dtype());
    const std::array results = {call.Temporary(x.dtype(), x.sizes()),
                                call.Temporary(residual_dtype, x.sizes()),
                                call.Temporary(type, gamma.sizes()),
                                call.Temporary(type, gamma.sizes())};
    Rows rows(call, x, RowSizes());
    const Saved saved = {grad, rows.Map<ScaledSum>({x, residual, alpha})[0],
                         Statistic("mean", mean), Statistic("rstd", rstd)};
    rows.Map<AddendGradients>(
        {InputGradient(rows, saved, gamma, {}), Value(grad_sum).Or(0), alpha},
        results[0], results[1]);
    ParameterGradients(call, rows, saved, results[2], results[3]);
    rows.Launch();
    return results;
  }

  Shape RowSizes() const { return Trailing(call, x, gamma.sizes()).RowSizes(); }

  Tensor Statistic(const char* name, Tensor tensor) const {
    AcceptDtypes(call, name, tensor, 1 << LaneType(x.dtype()));
    return call.Reshape(tensor, RowSizes());
  }

  Call call;
  double alpha;
  Tensor x;
  Tensor residual;
  Tensor gamma;
};

NormOfSum PlainSum(Call call, Tensor x1, Tensor x2, Tensor gamma) {
  NormalizedDims(call, "x1", x1, gamma);
  AcceptDtypes(call, "x2", x2, kFloats);
  AcceptShape(call, "x2", x2, x1.sizes());
  return {call, 1, x1, x2, gamma};
}

NormOfSum WeightedSum(Call call, double alpha, Tensor x, Tensor gx,
                      Tensor gamma) {
  NormalizedDims(call, "x", x, gamma);
  AcceptDtypes(call, "gx", gx, kFloats);
  AcceptShape(call, "gx", gx, x.sizes());
  return {call, alpha, x, gx, gamma};
}

struct AddLayerNorm {
  static constexpr auto kOp = "npu::npu_add_layer_norm";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, float epsilon=1e-05, "
      "bool additional_output=False) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "x1, x2, gamma, beta: npu_add_layer_norm_backward(grad0, x1, x2, "
      "result2, result1, gamma, grad3)";
  static constexpr auto kSizes =
      "rows = [*x1.shape[: -gamma.dim()], 1]\n"
      "x1, rows, rows, x1";

  // The sum is returned whatever `additional_output` says. The card leaves it
  // unwritten when that is False.
  static std::array<Tensor, 4> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, Tensor beta, double eps,
                                    bool /*additional_output*/) {
    const NormOfSum norm = PlainSum(call, x1, x2, gamma);
    const Dtype dtype =
        x1.dtype() == x2.dtype() ? x1.dtype() : LaneType(x1.dtype());
    const Tensor y = call.Temporary(dtype, x1.sizes());
    const Tensor sum = call.Temporary(dtype, x1.sizes());
    const auto [mean, rstd] = norm.Forward(y, sum, beta, eps);
    const Shape rows = x1.sizes().First(x1.rank() - gamma.rank()) + Shape{1};
    return {y, call.Reshape(mean, rows), call.Reshape(rstd, rows), sum};
  }
};

struct AddLayerNormBackward {
  static constexpr auto kOp = "npu::npu_add_layer_norm_backward";
  static constexpr auto kSignature =
      "(Tensor? dy_opt, Tensor x1, Tensor x2, Tensor rstd, Tensor mean, Tensor "
      "gamma, Tensor? dsum_opt) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "x1, x1, gamma, gamma";

  static std::array<Tensor, 4> Plan(Call call, Tensor grad, Tensor x1,
                                    Tensor x2, Tensor rstd, Tensor mean,
                                    Tensor gamma, Tensor grad_sum) {
    const NormOfSum norm = PlainSum(call, x1, x2, gamma);
    AcceptDtypes(call, "dy_opt", grad, kFloats);
    AcceptShape(call, "dy_opt", grad, x1.sizes());
    AcceptDtypes(call, "dsum_opt", grad_sum, kFloats);
    AcceptShape(call, "dsum_opt", grad_sum, x1.sizes());
    if (!grad)
      grad = Fill<kFloats>(call, call.Temporary(x1.dtype(), {}), 0)
                 .Expand(x1.sizes());
    return norm.Backward(grad, grad_sum, mean, rstd, x1.dtype());
  }
};

struct DeepNorm {
  static constexpr auto kOp = "npu::npu_deep_norm";
  static constexpr auto kSignature =
      "(Tensor x, Tensor gx, Tensor beta, Tensor gamma, float alpha=0.3, float "
      "epsilon=1e-06) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "x, gx, beta, gamma: npu_deep_norm_backward(grad2, x, gx, gamma, "
      "result0, result1, alpha)";
  static constexpr auto kSizes =
      "rows = reduced(x, range(-gamma.dim(), 0), True)\n"
      "rows, rows, x";

  static std::array<Tensor, 3> Plan(Call call, Tensor x, Tensor gx, Tensor beta,
                                    Tensor gamma, double alpha, double eps) {
    const NormOfSum norm = WeightedSum(call, alpha, x, gx, gamma);
    const Tensor y = call.Temporary(x.dtype(), x.sizes());
    const auto [mean, rstd] = norm.Forward(y, {}, beta, eps);
    return {mean, rstd, y};
  }
};

struct DeepNormBackward {
  static constexpr auto kOp = "npu::npu_deep_norm_backward";
  static constexpr auto kSignature =
      "(Tensor dy, Tensor x, Tensor gx, Tensor gamma, Tensor mean, Tensor "
      "rstd, float alpha=0.3) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "x, x, gamma, gamma";

  static std::array<Tensor, 4> Plan(Call call, Tensor grad, Tensor x, Tensor gx,
                                    Tensor gamma, Tensor mean, Tensor rstd,
                                    double alpha) {
    AcceptLike(call, "dy", grad, "x", x);
    const auto [grad_x, grad_gx, grad_gamma, grad_beta] =
        WeightedSum(call, alpha, x, gx, gamma)
            .Backward(grad, {}, mean, rstd, gx.dtype());
    return {grad_x, grad_gx, grad_beta, grad_gamma};
  }
};

}  // namespace

CARDLESS_EXPORT(AddLayerNorm, AddLayerNormBackward, DeepNorm, DeepNormBackward);

}  // namespace cardless
