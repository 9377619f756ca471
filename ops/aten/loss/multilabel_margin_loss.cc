#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/loss/multilabel_margin.h"
#include "ops/aten/loss/reduction_mode.h"

namespace cardless {
namespace {

struct MultilabelMarginLoss {
  static constexpr auto kOp = "aten::multilabel_margin_loss_forward";
  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor target,
                                    int64_t reduction) {
    const Tensor is_target = call.Temporary(kCardlessF64, target.sizes());
    const auto loss = MultilabelMargin(call, self, target, is_target);
    const auto mark = [](Run run, View<const int64_t> targets,
                         View<double> is_target) {
      const int64_t classes = targets.size(1);
      run.ForEach(targets.size(0), classes, [&](int64_t sample) {
        const Row<const int64_t> labels = targets.row(sample);
        const Row<double> marks = is_target.row(sample);
        for (int64_t i = 0; i < classes; ++i) marks[i] = 0;
        for (int64_t i = CountLabels(run, labels, classes); i-- > 0;)
          marks[labels[i]] = 1;
      });
    };
    Launch(call, mark, Reads(loss.labels), Writes(loss.extra));
    const Tensor terms = loss.Terms(call, self.sizes().First(self.rank() == 2));
    return {ReductionMode(call, reduction).Apply(terms, self.dtype()),
            call.Cast(is_target, self.dtype())};
  }
};

}  // namespace

CARDLESS_EXPORT(MultilabelMarginLoss);

}  // namespace cardless
