// Layer norm of a residual sum. DeepNorm is the variant that weights one
// addend.

#include <array>

#include "core/plugin/invoke.h"
#include "ops/ascend/normalization/rms.h"

namespace cardless {
namespace {

// Computes the layer norm of alpha * x + residual. Every step is in float32, or
// in float64 for a float64 `x`.
class NormOfSum {
 public:
  NormOfSum(Call call, double alpha, Tensor x, Tensor residual, Tensor gamma)
      : call_(call),
        type_(LaneType(x.dtype())),
        gamma_(call.Cast(gamma, type_)),
        sum_(Invoke(call, "aten::add.Tensor", call.Cast(residual, type_),
                    call.Cast(x, type_), alpha)) {}

  Tensor sum() const { return sum_; }

  // Returns the normalized sum, the mean and the reciprocal standard deviation.
  std::array<Tensor, 3> Forward(Tensor beta, double eps) const {
    AcceptDtypes(call_, "beta", beta, kFloats);
    AcceptShape(call_, "beta", beta, gamma_.sizes());
    return Invoke<3>(call_, "aten::native_layer_norm", sum_, gamma_.sizes(),
                     gamma_, call_.Cast(beta, type_), eps);
  }

  // Returns the gradients of the sum, gamma and beta.
  std::array<Tensor, 3> Backward(Tensor grad, Tensor mean, Tensor rstd) const {
    return Invoke<3>(call_, "aten::native_layer_norm_backward",
                     call_.Cast(grad, type_), sum_, gamma_.sizes(),
                     Statistic("mean", mean), Statistic("rstd", rstd), gamma_,
                     gamma_, Shape{1, 1, 1});
  }

 private:
  Tensor Statistic(const char* name, Tensor tensor) const {
    AcceptDtypes(call_, name, tensor, 1 << type_);
    return call_.Reshape(tensor,
                         Trailing(call_, sum_, gamma_.sizes()).RowSizes());
  }

  Call call_;
  Dtype type_;
  Tensor gamma_;
  Tensor sum_;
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
    const auto [y, mean, rstd] = norm.Forward(beta, eps);
    const Dtype dtype = x1.dtype() == x2.dtype() ? x1.dtype() : y.dtype();
    const Shape rows = x1.sizes().First(x1.rank() - gamma.rank()) + Shape{1};
    return {call.Cast(y, dtype), call.Reshape(mean, rows),
            call.Reshape(rstd, rows), call.Cast(norm.sum(), dtype)};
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
    if (!grad) grad = Invoke(call, "aten::zeros_like", x1);
    const auto [total, grad_gamma, grad_beta] = norm.Backward(grad, mean, rstd);
    if (grad_sum) Invoke(call, "aten::add_.Tensor", total, grad_sum);
    const Tensor grad_x = call.Cast(total, x1.dtype());
    // The two inputs have equal gradients, but tracing assumes that results do
    // not alias, so the second is a copy.
    return {grad_x, call.Copy(call.Result(1, x1.dtype(), x1.sizes()), grad_x),
            grad_gamma, grad_beta};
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
    const auto [y, mean, rstd] =
        WeightedSum(call, alpha, x, gx, gamma).Forward(beta, eps);
    return {mean, rstd, call.Cast(y, x.dtype())};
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
    const auto [grad_sum, grad_gamma, grad_beta] =
        WeightedSum(call, alpha, x, gx, gamma).Backward(grad, mean, rstd);
    return {
        call.Cast(Invoke(call, "aten::mul.Scalar", grad_sum, alpha), x.dtype()),
        call.Cast(grad_sum, gx.dtype()), grad_beta, grad_gamma};
  }
};

}  // namespace

CARDLESS_EXPORT(AddLayerNorm, AddLayerNormBackward, DeepNorm, DeepNormBackward);

}  // namespace cardless
