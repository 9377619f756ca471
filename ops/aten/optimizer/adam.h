// The plan of the fused Adam and AdamW optimizers.

#ifndef CARDLESS_OPS_ATEN_OPTIMIZER_ADAM_H_
#define CARDLESS_OPS_ATEN_OPTIMIZER_ADAM_H_

#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/optimizer/update.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// kDecoupled selects AdamW, which applies weight decay to the parameter
// directly instead of adding it to the gradient.
template <bool kDecoupled>
class AdamPlan {
 public:
  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(List<Tensor>, self);
    CARDLESS_ARGUMENT(List<Tensor>, grads);
    CARDLESS_ARGUMENT(List<Tensor>, exp_avgs);
    CARDLESS_ARGUMENT(List<Tensor>, exp_avg_sqs);
    CARDLESS_ARGUMENT(List<Tensor>, max_exp_avg_sqs);
    CARDLESS_ARGUMENT(List<Tensor>, state_steps);
    CARDLESS_ARGUMENT(Value, lr);
    CARDLESS_ARGUMENT(double, beta1);
    CARDLESS_ARGUMENT(double, beta2);
    CARDLESS_ARGUMENT(double, weight_decay);
    CARDLESS_ARGUMENT(double, eps);
    CARDLESS_ARGUMENT(bool, amsgrad);
    CARDLESS_ARGUMENT(bool, maximize);
    CARDLESS_ARGUMENT(Tensor, grad_scale);
    CARDLESS_ARGUMENT(Tensor, found_inf);
  };

  static void Plan(Call call, const Arguments& in) {
    CheckState(call, in.self, "grads", in.grads);
    CheckState(call, in.self, "exp_avgs", in.exp_avgs);
    CheckState(call, in.self, "exp_avg_sqs", in.exp_avg_sqs);
    if (in.amsgrad)
      CheckState(call, in.self, "max_exp_avg_sqs", in.max_exp_avg_sqs);
    CheckCounts(call, in.self, in.state_steps);

    // Both bias corrections are absorbed into the learning rate and epsilon.
    const auto schedule = [beta1 = in.beta1, beta2 = in.beta2, eps = in.eps,
                           weight_decay = in.weight_decay](double lr,
                                                           double step) {
      const double correction = __builtin_sqrt(1 - __builtin_pow(beta2, step));
      return std::array{lr * correction / (1 - __builtin_pow(beta1, step)),
                        eps * correction,
                        kDecoupled ? lr * weight_decay : weight_decay};
    };
    const int sign = in.maximize ? -1 : 1;
    for (int i = 0; i < in.self.size(); ++i) {
      const ParameterUpdate update(call, in.self[i], in.found_inf);
      const Tensor grad = update.Unscaled(in.grads[i], in.grad_scale);
      const auto [rate, floor, decay] =
          update.Scheduled(in.lr, in.state_steps[i], schedule);
      if (in.amsgrad) {
        Map<Amsgrad>(call,
                     {in.self[i], in.exp_avgs[i], in.exp_avg_sqs[i],
                      in.max_exp_avg_sqs[i], grad, rate, floor, decay,
                      update.skip(), sign, 1 - in.beta1, 1 - in.beta2},
                     in.self[i], in.exp_avgs[i], in.exp_avg_sqs[i],
                     in.max_exp_avg_sqs[i]);
      } else {
        Map<Plain>(
            call,
            {in.self[i], in.exp_avgs[i], in.exp_avg_sqs[i], grad, rate, floor,
             decay, update.skip(), sign, 1 - in.beta1, 1 - in.beta2},
            in.self[i], in.exp_avgs[i], in.exp_avg_sqs[i]);
      }
    }
  }

 private:
  struct Amsgrad : OnFloats<9> {
    static auto Apply(auto param, auto exp_avg, auto exp_avg_sq,
                      auto max_exp_avg_sq, auto grad, auto rate, auto floor,
                      auto decay, auto skip, auto sign, auto gain1,
                      auto gain2) {
      const std::array old = {param, exp_avg, exp_avg_sq, max_exp_avg_sq};
      grad =
          kDecoupled ? sign * grad : WithWeightDecay(grad, sign, param, decay);
      if constexpr (kDecoupled) param = param * (1 - decay);
      exp_avg = exp_avg + gain1 * (grad - exp_avg);
      exp_avg_sq = (1 - gain2) * exp_avg_sq + gain2 * grad * grad;
      max_exp_avg_sq = Maximum(max_exp_avg_sq, exp_avg_sq);
      return Unless(skip, old,
                    {param - rate * exp_avg / (Sqrt(max_exp_avg_sq) + floor),
                     exp_avg, exp_avg_sq, max_exp_avg_sq});
    }
  };

  // This is the update without AMSGrad's running maximum.
  struct Plain : OnFloats<8> {
    static auto Apply(auto param, auto exp_avg, auto exp_avg_sq, auto grad,
                      auto rate, auto floor, auto decay, auto skip, auto sign,
                      auto gain1, auto gain2) {
      const auto all =
          Amsgrad::Apply(param, exp_avg, exp_avg_sq, decltype(param)(0), grad,
                         rate, floor, decay, skip, sign, gain1, gain2);
      return std::array{all[0], all[1], all[2]};
    }
  };
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_OPTIMIZER_ADAM_H_
