#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/optimizer/update.h"

namespace cardless {
namespace {

struct Descent : OnFloats<4> {
  static auto Apply(auto param, auto grad, auto lr, auto skip, auto sign,
                    auto decay) {
    return Select(skip == 0,
                  param - lr * WithWeightDecay(grad, sign, param, decay),
                  param);
  }
};

struct MomentumDescent : OnFloats<5> {
  static auto Apply(auto param, auto velocity, auto grad, auto lr, auto skip,
                    auto sign, auto decay, auto momentum, auto gain,
                    auto nesterov, auto is_first) {
    const std::array old = {param, velocity};
    grad = WithWeightDecay(grad, sign, param, decay);
    // In the first step the momentum buffer is uninitialized, and must not be
    // used.
    velocity = Select(is_first == 0, momentum * velocity + gain * grad, grad);
    const auto direction =
        Select(nesterov == 0, velocity, grad + momentum * velocity);
    return Unless(skip, old, {param - lr * direction, velocity});
  }
};

struct FusedSgd {
  static constexpr auto kOp = "aten::_fused_sgd_ aten::_fused_sgd_.tensor_lr";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(List<Tensor>, self);
    CARDLESS_ARGUMENT(List<Tensor>, grads);
    CARDLESS_ARGUMENT(List<Tensor>, momentum_buffer_list);
    CARDLESS_ARGUMENT(double, weight_decay);
    CARDLESS_ARGUMENT(double, momentum);
    CARDLESS_ARGUMENT(Value, lr);
    CARDLESS_ARGUMENT(double, dampening);
    CARDLESS_ARGUMENT(bool, nesterov);
    CARDLESS_ARGUMENT(bool, maximize);
    CARDLESS_ARGUMENT(bool, is_first_step);
    CARDLESS_ARGUMENT(Tensor, grad_scale);
    CARDLESS_ARGUMENT(Tensor, found_inf);
  };

  static void Plan(Call call, const Arguments& in) {
    CheckState(call, in.self, "grads", in.grads);
    if (in.momentum == 0) {
      call.Check(in.momentum_buffer_list.size() == 0,
                 "expected no momentum buffers without momentum");
    } else {
      CheckState(call, in.self, "momentum buffers", in.momentum_buffer_list);
    }
    const int sign = in.maximize ? -1 : 1;
    for (int i = 0; i < in.self.size(); ++i) {
      const ParameterUpdate update(call, in.self[i], in.found_inf);
      const Value rate = update.AsOperand(in.lr);
      const Tensor grad = update.Unscaled(in.grads[i], in.grad_scale);
      if (in.momentum == 0) {
        Map<Descent>(
            call,
            {in.self[i], grad, rate, update.skip(), sign, in.weight_decay},
            in.self[i]);
      } else {
        Map<MomentumDescent>(
            call,
            {in.self[i], in.momentum_buffer_list[i], grad, rate, update.skip(),
             sign, in.weight_decay, in.momentum, 1 - in.dampening, in.nesterov,
             in.is_first_step},
            in.self[i], in.momentum_buffer_list[i]);
      }
    }
  }
};

}  // namespace

CARDLESS_EXPORT(FusedSgd);

}  // namespace cardless
