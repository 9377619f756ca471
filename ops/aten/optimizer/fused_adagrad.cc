#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/optimizer/update.h"

namespace cardless {
namespace {

struct FusedAdagrad : OnFloats<5> {
  static constexpr auto kOp =
      "aten::_fused_adagrad_ aten::_fused_adagrad_.tensor_lr";

  static auto Apply(auto param, auto sum, auto grad, auto rate, auto skip,
                    auto sign, auto decay, auto eps) {
    const std::array old = {param, sum};
    grad = Regularized(grad, sign, param, decay);
    sum = sum + grad * grad;
    return Unless(skip, old, {param - rate * grad / (Sqrt(sum) + eps), sum});
  }

  static void Plan(Call call, List<Tensor> params, List<Tensor> grads,
                   List<Tensor> sums, List<Tensor> steps, Value lr,
                   double lr_decay, double decay, double eps, bool maximize,
                   Tensor grad_scale, Tensor found_inf) {
    CheckState(call, params, "grads", grads);
    CheckState(call, params, "state_sums", sums);
    CheckCounts(call, params, steps);
    const auto schedule = [lr_decay](double lr, double step) {
      return std::array{lr / (1 + (step - 1) * lr_decay)};
    };
    for (int i = 0; i < params.size(); ++i) {
      const ParameterUpdate update(call, params[i], found_inf);
      const Tensor grad = update.Unscaled(grads[i], grad_scale);
      const auto [rate] = update.Scheduled(lr, steps[i], schedule);
      Map<FusedAdagrad>(call,
                        {params[i], sums[i], grad, rate, update.skip(),
                         maximize ? -1 : 1, decay, eps},
                        params[i], sums[i]);
    }
  }
};

}  // namespace

CARDLESS_EXPORT(FusedAdagrad);

}  // namespace cardless
