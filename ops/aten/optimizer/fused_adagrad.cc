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
    grad = WithWeightDecay(grad, sign, param, decay);
    sum = sum + grad * grad;
    return Unless(skip, old, {param - rate * grad / (Sqrt(sum) + eps), sum});
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(List<Tensor>, self);
    CARDLESS_ARGUMENT(List<Tensor>, grads);
    CARDLESS_ARGUMENT(List<Tensor>, state_sums);
    CARDLESS_ARGUMENT(List<Tensor>, state_steps);
    CARDLESS_ARGUMENT(Value, lr);
    CARDLESS_ARGUMENT(double, lr_decay);
    CARDLESS_ARGUMENT(double, weight_decay);
    CARDLESS_ARGUMENT(double, eps);
    CARDLESS_ARGUMENT(bool, maximize);
    CARDLESS_ARGUMENT(Tensor, grad_scale);
    CARDLESS_ARGUMENT(Tensor, found_inf);
  };

  static void Plan(Call call, const Arguments& in) {
    CheckState(call, in.self, "grads", in.grads);
    CheckState(call, in.self, "state_sums", in.state_sums);
    CheckCounts(call, in.self, in.state_steps);
    const auto schedule = [lr_decay = in.lr_decay](double lr, double step) {
      return std::array{lr / (1 + (step - 1) * lr_decay)};
    };
    for (int i = 0; i < in.self.size(); ++i) {
      const ParameterUpdate update(call, in.self[i], in.found_inf);
      const Tensor grad = update.Unscaled(in.grads[i], in.grad_scale);
      const auto [rate] = update.Scheduled(in.lr, in.state_steps[i], schedule);
      Map<FusedAdagrad>(
          call,
          {in.self[i], in.state_sums[i], grad, rate, update.skip(),
           in.maximize ? -1 : 1, in.weight_decay, in.eps},
          in.self[i], in.state_sums[i]);
    }
  }
};

}  // namespace

CARDLESS_EXPORT(FusedAdagrad);

}  // namespace cardless
