// The vendor's three steps of Adam. Each updates the variable and its moments,
// which come as `out=(var, m, v)`.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/plugin/pointwise.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

using AdamState = std::array<Tensor, 3>;

// What the three differ in.
struct AdamStep {
  double beta1;
  double beta2;
  double eps;
  double rate;
  double decay = 0;       // The share of the variable that is lost.
  double grad_scale = 1;  // It applies before all else.
  double correction = 1;  // It divides the root of the second moment.
  double foresight = 0;   // The share of the gradient in Nesterov's direction.
  Value peak = -__builtin_inf();  // A floor for the second moment.
};

struct AdamFormula : OnFloats<5> {
  static auto Apply(auto var, auto m, auto v, auto grad, auto peak, auto gain1,
                    auto gain2, auto eps, auto rate, auto decay,
                    auto grad_scale, auto correction, auto foresight) {
    grad = grad * grad_scale;
    m = m + gain1 * (grad - m);
    v = v + gain2 * (grad * grad - v);
    const auto direction = (m + foresight * (grad - m)) /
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
    AcceptLike(call, name, tensor, "var", var);
  };
  accept("m", out[1]);
  accept("v", out[2]);
  accept("grad", grad);
  accept("max_grad_norm", call.TensorOf(step.peak));
  return Map<AdamFormula>(call,
                          {var, out[1], out[2], grad, step.peak, 1 - step.beta1,
                           1 - step.beta2, step.eps, step.rate, step.decay,
                           step.grad_scale, step.correction, step.foresight},
                          var, out[1], out[2]);
}

// A form without `out` exists, and only raises.
template <size_t>
using AnyArgument = Value;
template <typename Indices>
struct Refusing;
template <size_t... kIndex>
struct Refusing<std::index_sequence<kIndex...>> {
  static AdamState Plan(Call call, AnyArgument<kIndex>... /*arguments*/) {
    call.Fail(kCardlessRuntimeError,
              "this form is not implemented, on the card either: pass "
              "`out=(var, m, v)`");
  }
};
template <size_t kArguments>
using WithoutOut = Refusing<std::make_index_sequence<kArguments>>;

struct ApplyAdam : WithoutOut<9> {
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

  // The stream orders the steps, so there is nothing to lock.
  static AdamState Plan(Call call, double beta1_power, double beta2_power,
                        double lr, double beta1, double beta2, double eps,
                        Tensor grad, std::optional<bool> /*use_locking*/,
                        std::optional<bool> use_nesterov, List<Tensor> out) {
    return TakeStep(
        call, out, grad,
        {.beta1 = beta1,
         .beta2 = beta2,
         .eps = eps,
         .rate = lr * __builtin_sqrt(1 - beta2_power) / (1 - beta1_power),
         .foresight = use_nesterov.value_or(false) ? 1 - beta1 : 0});
  }
};

struct ApplyAdamW : WithoutOut<11> {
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

  // The powers are those of the step before. `max_grad_norm` is no norm, but
  // the peak of the second moment, and it is only read.
  static AdamState Plan(Call call, double beta1_power, double beta2_power,
                        double lr, double weight_decay, double beta1,
                        double beta2, double eps, Tensor grad, Tensor peak,
                        std::optional<bool> amsgrad,
                        std::optional<bool> maximize, List<Tensor> out) {
    AdamStep step = {.beta1 = beta1,
                     .beta2 = beta2,
                     .eps = eps,
                     .rate = lr / (1 - beta1_power * beta1),
                     .decay = lr * weight_decay,
                     .grad_scale = maximize.value_or(false) ? -1.0 : 1.0,
                     .correction = __builtin_sqrt(1 - beta2_power * beta2)};
    if (amsgrad.value_or(false)) {
      Require(call, "max_grad_norm", peak, "with `amsgrad`");
      step.peak = peak;
    }
    return TakeStep(call, out, grad, step);
  }
};

struct BertApplyAdam : WithoutOut<10> {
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

  // `max_grad_norm` is only a switch: the gradient is clipped to a norm of 1.
  static AdamState Plan(Call call, double lr, double beta1, double beta2,
                        double eps, Tensor grad, double max_grad_norm,
                        double norm, double weight_decay,
                        std::optional<double> step_size, int64_t adam_mode,
                        List<Tensor> out) {
    AcceptDtypes(call, "grad", grad, 1 << kCardlessF16 | kWideFloats);
    AcceptValues(call, "adam_mode", adam_mode, {0, 1});
    const bool is_mbart = adam_mode == 1;
    const bool clips =
        !is_mbart && max_grad_norm > 0 && norm > 1 && norm < __builtin_inf();
    return TakeStep(call, out, grad,
                    {.beta1 = beta1,
                     .beta2 = beta2,
                     .eps = eps,
                     .rate = is_mbart ? step_size.value_or(lr) : lr,
                     .decay = lr * weight_decay,
                     .grad_scale = clips ? 1 / norm : 1});
  }
};

}  // namespace

CARDLESS_EXPORT(ApplyAdam, ApplyAdamOut, ApplyAdamW, ApplyAdamWOut,
                BertApplyAdam, BertApplyAdamOut);

}  // namespace cardless
