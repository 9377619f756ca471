#include <array>
#include <cstdint>

#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct Share : OnFloats<2> {
  static auto Apply(auto part, auto whole) { return part / whole; }
};

// A replica with no elements has no statistics to count.
struct PooledVariance : Summation<kFloats> {
  static auto Lift(auto share, auto mean, auto invstd, auto pooled_mean,
                   auto eps) {
    return Select(share == 0, 0,
                  share * (1 / (invstd * invstd) - eps +
                           Variance::Lift(mean, pooled_mean)));
  }
};

struct Unbiased : OnFloats<2> {
  static auto Apply(auto variance, auto count) {
    return variance * count / (count - 1);
  }
};

// Pools the rows of `means` and `invstds`, one from each replica.
struct GatherStatsWithCounts {
  static constexpr auto kOp = "aten::batch_norm_gather_stats_with_counts";
  static constexpr auto kWrites = "running_mean running_var";
  static std::array<Tensor, 2> Plan(
      Call call, Tensor /*input, whose dtype the statistics tell*/,
      Tensor means, Tensor invstds, Tensor running_mean, Tensor running_var,
      double momentum, double eps, Tensor counts) {
    const Channels channels(call, means);
    call.CheckShape("invstd", invstds, means.sizes().First(2));
    call.CheckShape("counts", counts, {means.size(0)});
    const Dtype type = channels.type();
    const Tensor column = call.Cast(counts, type).Unsqueeze(1);
    const Tensor total = Reduce<Summation<kFloats>>(
        call, call.Temporary(type, {1, 1}), type, {column});
    const Tensor shares = Map<Share>(call, {column, total});
    const Tensor mean = Reduce<InnerProduct<kFloats>>(
        call, channels.Temporary(), type, {shares, means});
    const Tensor variance = Reduce<PooledVariance>(
        call, channels.Temporary(), type,
        {shares, means, invstds, mean,
         Fill<kFloats>(call, call.Temporary(type, {}), eps)});
    const auto update = [&](Tensor running, Tensor value) {
      if (running)
        Map<MovingAverage>(
            call, {running, value.Arrange({1}), 1 - momentum, momentum},
            running);
    };
    update(running_mean, mean);
    update(running_var, Map<Unbiased>(call, {variance, total}));
    return {call.Cast(mean.Arrange({1}), means.dtype()),
            Map<OverDeviation>(call, {1, variance.Arrange({1}), eps},
                               channels.Result(1, means.dtype()))};
  }
};

struct GatherStats {
  static constexpr auto kOp = "aten::batch_norm_gather_stats";
  static constexpr auto kWrites = "running_mean running_var";
  static std::array<Tensor, 2> Plan(Call call, Tensor input, Tensor means,
                                    Tensor invstds, Tensor running_mean,
                                    Tensor running_var, double momentum,
                                    double eps, int64_t count) {
    const Dtype type = Channels(call, means).type();
    return GatherStatsWithCounts::Plan(
        call, input, means, invstds, running_mean, running_var, momentum, eps,
        Fill<kFloats>(call, call.Temporary(type, {means.size(0)}), count));
  }
};

}  // namespace

CARDLESS_EXPORT(GatherStatsWithCounts, GatherStats);

}  // namespace cardless
