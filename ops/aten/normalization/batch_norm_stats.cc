#include <array>

#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct BatchNormStats {
  static constexpr auto kOp = "aten::batch_norm_stats";
  static std::array<Tensor, 2> Plan(Call call, Tensor input, double eps) {
    const auto [mean, variance] = Channels(call, input).Statistics();
    return {mean.Arrange({1}),
            Map<OverDeviation>(call, {1, variance.Arrange({1}), eps})};
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormStats);

}  // namespace cardless
