#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/optimizer/update.h"

namespace cardless {
namespace {

struct Descent : OnFloats<4> {
  static auto Apply(auto param, auto grad, auto lr, auto skip, auto sign,
                    auto decay) {
    return Select(skip == 0, param - lr * Regularized(grad, sign, param, decay),
                  param);
  }
};

struct MomentumDescent : OnFloats<5> {
  static auto Apply(auto param, auto velocity, auto grad, auto lr, auto skip,
                    auto sign, auto decay, auto momentum, auto gain,
                    auto nesterov, auto is_first) {
    const std::array old = {param, velocity};
    grad = Regularized(grad, sign, param, decay);
    // At first the buffer is uninitialised.
    velocity = Select(is_first == 0, momentum * velocity + gain * grad, grad);
    const auto direction =
        Select(nesterov == 0, velocity, grad + momentum * velocity);
    return Unless(skip, old, {param - lr * direction, velocity});
  }
};

struct FusedSgd {
  static constexpr auto kOp = "aten::_fused_sgd_ aten::_fused_sgd_.tensor_lr";
  static void Plan(Call call, List<Tensor> params, List<Tensor> grads,
                   List<Tensor> velocities, double decay, double momentum,
                   Value lr, double dampening, bool nesterov, bool maximize,
                   bool is_first, Tensor grad_scale, Tensor found_inf) {
    CheckState(call, params, "grads", grads);
    if (momentum == 0) {
      call.Check(velocities.size() == 0,
                 "expected no momentum buffers without momentum");
    } else {
      CheckState(call, params, "momentum buffers", velocities);
    }
    const int sign = maximize ? -1 : 1;
    for (int i = 0; i < params.size(); ++i) {
      const ParameterUpdate update(call, params[i], found_inf);
      const Value rate = update.Operand(lr);
      const Tensor grad = update.Unscaled(grads[i], grad_scale);
      if (momentum == 0) {
        Map<Descent>(call, {params[i], grad, rate, update.skip(), sign, decay},
                     params[i]);
      } else {
        Map<MomentumDescent>(
            call,
            {params[i], velocities[i], grad, rate, update.skip(), sign, decay,
             momentum, 1 - dampening, nesterov, is_first},
            params[i], velocities[i]);
      }
    }
  }
};

}  // namespace

CARDLESS_EXPORT(FusedSgd);

}  // namespace cardless
