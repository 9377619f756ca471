#ifndef CARDLESS_OPS_ATEN_OPTIMIZER_ADAM_H_
#define CARDLESS_OPS_ATEN_OPTIMIZER_ADAM_H_

#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/optimizer/update.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// With kDecoupled it is AdamW, which decays the weight and not by the gradient.
template <bool kDecoupled>
class AdamPlan {
 public:
  static void Plan(Call call, List<Tensor> params, List<Tensor> grads,
                   List<Tensor> means, List<Tensor> squares, List<Tensor> peaks,
                   List<Tensor> steps, Value lr, double beta1, double beta2,
                   double weight_decay, double eps, bool amsgrad, bool maximize,
                   Tensor grad_scale, Tensor found_inf) {
    CheckState(call, params, "grads", grads);
    CheckState(call, params, "exp_avgs", means);
    CheckState(call, params, "exp_avg_sqs", squares);
    if (amsgrad) CheckState(call, params, "max_exp_avg_sqs", peaks);
    CheckCounts(call, params, steps);

    // Both corrections of bias are folded into the rate and epsilon.
    const auto schedule = [=](double lr, double step) {
      const double correction = __builtin_sqrt(1 - __builtin_pow(beta2, step));
      return std::array{lr * correction / (1 - __builtin_pow(beta1, step)),
                        eps * correction,
                        kDecoupled ? lr * weight_decay : weight_decay};
    };
    const int sign = maximize ? -1 : 1;
    for (int i = 0; i < params.size(); ++i) {
      const ParameterUpdate update(call, params[i], found_inf);
      const Tensor grad = update.Unscaled(grads[i], grad_scale);
      const auto [rate, floor, decay] =
          update.Scheduled(lr, steps[i], schedule);
      if (amsgrad) {
        Map<Amsgrad>(call,
                     {params[i], means[i], squares[i], peaks[i], grad, rate,
                      floor, decay, update.skip(), sign, 1 - beta1, 1 - beta2},
                     params[i], means[i], squares[i], peaks[i]);
      } else {
        Map<Plain>(call,
                   {params[i], means[i], squares[i], grad, rate, floor, decay,
                    update.skip(), sign, 1 - beta1, 1 - beta2},
                   params[i], means[i], squares[i]);
      }
    }
  }

 private:
  struct Amsgrad : OnFloats<9> {
    static auto Apply(auto param, auto mean, auto square, auto peak, auto grad,
                      auto rate, auto floor, auto decay, auto skip, auto sign,
                      auto gain1, auto gain2) {
      const std::array old = {param, mean, square, peak};
      grad = kDecoupled ? sign * grad : Regularized(grad, sign, param, decay);
      if constexpr (kDecoupled) param = param * (1 - decay);
      mean = mean + gain1 * (grad - mean);
      square = (1 - gain2) * square + gain2 * grad * grad;
      peak = Maximum(peak, square);
      return Unless(
          skip, old,
          {param - rate * mean / (Sqrt(peak) + floor), mean, square, peak});
    }
  };

  // The same, with no memory of the peak.
  struct Plain : OnFloats<8> {
    static auto Apply(auto param, auto mean, auto square, auto grad, auto rate,
                      auto floor, auto decay, auto skip, auto sign, auto gain1,
                      auto gain2) {
      const auto all =
          Amsgrad::Apply(param, mean, square, decltype(param)(0), grad, rate,
                         floor, decay, skip, sign, gain1, gain2);
      return std::array{all[0], all[1], all[2]};
    }
  };
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_OPTIMIZER_ADAM_H_
