#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/loss/nll.h"

namespace cardless {
namespace {

struct NllLoss {
  static constexpr auto kOp = "aten::nll_loss_forward";
  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor target,
                                    Tensor weight, int64_t reduction,
                                    int64_t ignored) {
    const Tensor targets = CheckedTargets(call, self, target, weight);
    const bool per_sample = reduction == kReduceNone && self.rank() == 2;
    const Tensor loss =
        call.Result(0, self.dtype(), per_sample ? targets.sizes() : Shape());
    const Tensor total_weight = call.Result(1, self.dtype(), {});

    call.Dispatch<kFloats>(self.dtype(), [&]<typename T>() {
      const auto kernel =
          [=](Run run, View<const T> self, View<const int64_t> targets,
              View<const T> weights, View<T> loss, View<T> total_weight) {
            if (per_sample) std::fill_n(loss.data(), loss.size(0), T{0});
            double sum = 0;
            double total = 0;
            const auto add = [&](int64_t sample, int64_t label, double weight) {
              const double term =
                  -weight * CastElement<double>(self.row(sample)[label]);
              if (per_sample) loss.data()[sample] = CastElement<T>(term);
              sum += term;
              total += weight;
            };
            ForEachTarget(run, targets, weights, self.size(-1), ignored, add);
            *total_weight.data() = CastElement<T>(per_sample ? 0 : total);
            if (per_sample) return;
            *loss.data() =
                CastElement<T>(reduction == kReduceMean ? sum / total : sum);
          };
      Launch(call, kernel, Reads(self), Reads(targets), Reads(weight),
             Writes(loss), Writes(total_weight));
    });
    return {loss, total_weight};
  }
};

}  // namespace

CARDLESS_EXPORT(NllLoss);

}  // namespace cardless
