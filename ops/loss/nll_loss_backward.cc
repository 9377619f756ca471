#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/loss/nll.h"

namespace cardless {
namespace {

struct NllLossBackward {
  static constexpr auto kOp = "aten::nll_loss_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     Tensor weight, int64_t reduction, int64_t ignored,
                     Tensor total_weight) {
    const Tensor targets = CheckedTargets(call, self, target, weight);
    call.CheckSameDtype(self, grad);
    call.CheckSameDtype(self, total_weight);
    call.CheckShape("total_weight", total_weight, {});
    const Tensor result =
        Fill<kFloats>(call, call.Result(0, self.dtype(), self.sizes()), 0);

    call.Dispatch<kFloats>(self.dtype(), [&]<typename T>() {
      const auto kernel = [=](Run run, View<const T> grads,
                              View<const int64_t> targets,
                              View<const T> weights, View<const T> total_weight,
                              View<T> result) {
        const double divisor = reduction == kReduceMean
                                   ? CastElement<double>(*total_weight.data())
                                   : 1;
        const auto set = [&](int64_t sample, int64_t label, double weight) {
          const auto grad = CastElement<double>(grads.row(0)[sample]);
          result.row(sample)[label] = CastElement<T>(-weight * grad / divisor);
        };
        ForEachTarget(run, targets, weights, result.size(-1), ignored, set);
      };
      Launch(call, kernel, Reads(grad.Expand(targets.sizes())), Reads(targets),
             Reads(weight), Reads(total_weight), Updates(result));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(NllLossBackward);

}  // namespace cardless
