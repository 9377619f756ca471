// The vendor's three Adam operators. Each updates a parameter and its two
// moments, which are passed as `out=(var, m, v)`.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/pointwise.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

using AdamState = std::array<Tensor, 3>;

// The coefficients that reduce all three operators to one formula.
struct AdamStep {
  double beta1;
  double beta2;
  double eps;
  double rate;
  double decay = 0;       // The fraction of `var` that weight decay removes.
  double grad_scale = 1;  // This multiplies the gradient first.
  double correction = 1;  // This divides sqrt(v).
  double nesterov = 0;    // The gradient's weight in the Nesterov update.
  Value peak = -__builtin_inf();  // The lower bound of v, for AMSGrad.
};

struct AdamFormula : OnFloats<5> {
  static auto Apply(auto var, auto m, auto v, auto grad, auto peak, auto gain1,
                    auto gain2, auto eps, auto rate, auto decay,
                    auto grad_scale, auto correction, auto nesterov) {
    grad = grad * grad_scale;
    m = m + gain1 * (grad - m);
    v = v + gain2 * (grad * grad - v);
    const auto direction = (m + nesterov * (grad - m)) /
                           (Sqrt(Maximum(peak, v)) / correction + eps);
    return std::array{var - (decay * var + rate * direction), m, v};
  }
};

AdamState TakeStep(Call call, List<Tensor> out, Tensor grad,
                   const AdamStep& step) {
  call.Check(out.size() == 3 && out[0] && out[1] && out[2],
             "`out` has to be three tensors: (var, m, v)");
  const Tensor var = out[0];
  AcceptDtypes(call, "var", var, kFloats);
  const auto accept = [&](const char* name, Tensor tensor) {
    AcceptDtypes(call, name, tensor, kFloats);
    AcceptShape(call, name, tensor, var.sizes());
  };
  accept("m", out[1]);
  accept("v", out[2]);
  accept("grad", grad);
  accept("max_grad_norm", call.TensorOf(step.peak));
  return Map<AdamFormula>(call,
                          {var, out[1], out[2], grad, step.peak, 1 - step.beta1,
                           1 - step.beta2, step.eps, step.rate, step.decay,
                           step.grad_scale, step.correction, step.nesterov},
                          var, out[1], out[2]);
}

// The vendor also declares each operator without `out`, and that overload
// always raises.
template <typename Arguments>
struct WithoutOut {
  static AdamState Plan(Call call, const Arguments& /*in*/) {
    call.Fail(kCardlessRuntimeError,
              "this overload is not implemented, on the card either: pass "
              "`out=(var, m, v)`");
  }
};

// The arguments that all three operators have.
struct CommonArguments : NamedArguments {
  CARDLESS_ARGUMENT(double, lr);
  CARDLESS_ARGUMENT(double, beta1);
  CARDLESS_ARGUMENT(double, beta2);
  CARDLESS_ARGUMENT(double, epsilon);
  CARDLESS_ARGUMENT(Tensor, grad);
};

struct AdamArguments : CommonArguments {
  CARDLESS_ARGUMENT(double, beta1_power);
  CARDLESS_ARGUMENT(double, beta2_power);
  CARDLESS_ARGUMENT(std::optional<bool>, use_locking);
  CARDLESS_ARGUMENT(std::optional<bool>, use_nesterov);
};

struct AdamWArguments : CommonArguments {
  CARDLESS_ARGUMENT(double, beta1_power);
  CARDLESS_ARGUMENT(double, beta2_power);
  CARDLESS_ARGUMENT(double, weight_decay);
  CARDLESS_ARGUMENT(Tensor, max_grad_norm);
  CARDLESS_ARGUMENT(std::optional<bool>, amsgrad);
  CARDLESS_ARGUMENT(std::optional<bool>, maximize);
};

struct BertAdamArguments : CommonArguments {
  CARDLESS_ARGUMENT(double, max_grad_norm);
  CARDLESS_ARGUMENT(double, global_grad_norm);
  CARDLESS_ARGUMENT(double, weight_decay);
  CARDLESS_ARGUMENT(std::optional<double>, step_size);
  CARDLESS_ARGUMENT(int64_t, adam_mode);
};

struct ApplyAdam : WithoutOut<AdamArguments> {
  static constexpr auto kOp = "npu::npu_apply_adam";
  static constexpr auto kSignature =
      "(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, "
      "Scalar beta2, Scalar epsilon, Tensor grad, bool? use_locking, "
      "bool? use_nesterov) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "grad";
};

struct ApplyAdamOut {
  static constexpr auto kOp = "npu::npu_apply_adam.out";
  static constexpr auto kSignature =
      "(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, "
      "Scalar beta2, Scalar epsilon, Tensor grad, bool? use_locking, "
      "bool? use_nesterov, *, Tensor(a!)[] out) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "grad";
  static constexpr auto kAliases = "out[0] out[1] out[2]";

  struct Arguments : AdamArguments {
    CARDLESS_ARGUMENT(List<Tensor>, out);
  };

  // The stream already serializes the updates, so `use_locking` has no effect.
  static AdamState Plan(Call call, const Arguments& in) {
    return TakeStep(
        call, in.out, in.grad,
        {.beta1 = in.beta1,
         .beta2 = in.beta2,
         .eps = in.epsilon,
         .rate =
             in.lr * __builtin_sqrt(1 - in.beta2_power) / (1 - in.beta1_power),
         .nesterov = in.use_nesterov.value_or(false) ? 1 - in.beta1 : 0});
  }
};

struct ApplyAdamW : WithoutOut<AdamWArguments> {
  static constexpr auto kOp = "npu::npu_apply_adam_w";
  static constexpr auto kSignature =
      "(Scalar beta1_power, Scalar beta2_power, Scalar lr, "
      "Scalar weight_decay, Scalar beta1, Scalar beta2, Scalar epsilon, "
      "Tensor grad, Tensor? max_grad_norm, bool? amsgrad, bool? maximize) -> "
      "(Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "grad";
};

struct ApplyAdamWOut {
  static constexpr auto kOp = "npu::npu_apply_adam_w.out";
  static constexpr auto kSignature =
      "(Scalar beta1_power, Scalar beta2_power, Scalar lr, "
      "Scalar weight_decay, Scalar beta1, Scalar beta2, Scalar epsilon, "
      "Tensor grad, Tensor? max_grad_norm, bool? amsgrad, bool? maximize, *, "
      "Tensor(a!)[] out) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "grad";
  static constexpr auto kAliases = "out[0] out[1] out[2]";

  struct Arguments : AdamWArguments {
    CARDLESS_ARGUMENT(List<Tensor>, out);
  };

  // `beta1_power` and `beta2_power` are those of the previous step. Despite its
  // name, `max_grad_norm` is the running maximum of the second moment, and it
  // is not updated.
  static AdamState Plan(Call call, const Arguments& in) {
    AdamStep step = {
        .beta1 = in.beta1,
        .beta2 = in.beta2,
        .eps = in.epsilon,
        .rate = in.lr / (1 - in.beta1_power * in.beta1),
        .decay = in.lr * in.weight_decay,
        .grad_scale = in.maximize.value_or(false) ? -1.0 : 1.0,
        .correction = __builtin_sqrt(1 - in.beta2_power * in.beta2)};
    if (in.amsgrad.value_or(false)) {
      Require(call, "max_grad_norm", in.max_grad_norm, "with `amsgrad`");
      step.peak = in.max_grad_norm;
    }
    return TakeStep(call, in.out, in.grad, step);
  }
};

struct BertApplyAdam : WithoutOut<BertAdamArguments> {
  static constexpr auto kOp = "npu::npu_bert_apply_adam";
  static constexpr auto kSignature =
      "(Scalar lr, Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, "
      "Scalar max_grad_norm, Scalar global_grad_norm, Scalar weight_decay, "
      "Scalar? step_size=None, int adam_mode=0) -> "
      "(Tensor var, Tensor m, Tensor v)";
  static constexpr auto kSizes = "grad";
};

struct BertApplyAdamOut {
  static constexpr auto kOp = "npu::npu_bert_apply_adam.out";
  static constexpr auto kSignature =
      "(Scalar lr, Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, "
      "Scalar max_grad_norm, Scalar global_grad_norm, Scalar weight_decay, "
      "Scalar? step_size=None, int adam_mode=0, *, Tensor(a!)[] out) -> "
      "(Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "grad";
  static constexpr auto kAliases = "out[0] out[1] out[2]";

  struct Arguments : BertAdamArguments {
    CARDLESS_ARGUMENT(List<Tensor>, out);
  };

  // `max_grad_norm` only switches clipping on. The gradient is always clipped
  // to a norm of 1.
  static AdamState Plan(Call call, const Arguments& in) {
    AcceptValues(call, "adam_mode", in.adam_mode, {0, 1});
    const bool is_mbart = in.adam_mode == 1;
    const bool clips = !is_mbart && in.max_grad_norm > 0 &&
                       in.global_grad_norm > 1 &&
                       in.global_grad_norm < __builtin_inf();
    return TakeStep(call, in.out, in.grad,
                    {.beta1 = in.beta1,
                     .beta2 = in.beta2,
                     .eps = in.epsilon,
                     .rate = is_mbart ? in.step_size.value_or(in.lr) : in.lr,
                     .decay = in.lr * in.weight_decay,
                     .grad_scale = clips ? 1 / in.global_grad_norm : 1});
  }
};

}  // namespace

CARDLESS_EXPORT(ApplyAdam, ApplyAdamOut, ApplyAdamW, ApplyAdamWOut,
                BertApplyAdam, BertApplyAdamOut);

}  // namespace cardless
