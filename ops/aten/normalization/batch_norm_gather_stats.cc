#include <array>
#include <cstdint>

#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct Share : OnFloats<2> {
  static auto Apply(auto part, auto whole) { return part / whole; }
};

// Sums each replica's contribution to the overall variance. A replica without
// elements is skipped, because its statistics are meaningless.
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

struct GatherStatsArguments : NamedArguments {
  // The input is not read, because the statistics already give the dtype.
  CARDLESS_ARGUMENT(Tensor, input);
  CARDLESS_ARGUMENT(Tensor, mean);
  CARDLESS_ARGUMENT(Tensor, invstd);
  CARDLESS_ARGUMENT(Tensor, running_mean);
  CARDLESS_ARGUMENT(Tensor, running_var);
  CARDLESS_ARGUMENT(double, momentum);
  CARDLESS_ARGUMENT(double, eps);
};

// Combines the statistics of the replicas of SyncBatchNorm. `mean` and `invstd`
// have one row for each replica.
struct GatherStatsWithCounts {
  static constexpr auto kOp = "aten::batch_norm_gather_stats_with_counts";
  static constexpr auto kWrites = "running_mean running_var";

  struct Arguments : GatherStatsArguments {
    CARDLESS_ARGUMENT(Tensor, counts);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    return Combine(call, in, in.counts);
  }

  static std::array<Tensor, 2> Combine(Call call,
                                       const GatherStatsArguments& in,
                                       Tensor counts) {
    const Channels channels(call, in.mean);
    call.CheckShape("invstd", in.invstd, in.mean.sizes().First(2));
    call.CheckShape("counts", counts, {in.mean.size(0)});
    const Dtype type = channels.type();
    const Tensor column = call.Cast(counts, type).Unsqueeze(1);
    const Tensor total = Reduce<Summation<kFloats>>(
        call, call.Temporary(type, {1, 1}), type, {column});
    const Tensor shares = Map<Share>(call, {column, total});
    const Tensor mean = Reduce<InnerProduct<kFloats>>(
        call, channels.Temporary(), type, {shares, in.mean});
    const Tensor variance = Reduce<PooledVariance>(
        call, channels.Temporary(), type,
        {shares, in.mean, in.invstd, mean,
         Fill<kFloats>(call, call.Temporary(type, {}), in.eps)});
    const auto update = [&](Tensor running, Tensor value) {
      if (running)
        Map<MovingAverage>(
            call, {running, value.Arrange({1}), 1 - in.momentum, in.momentum},
            running);
    };
    update(in.running_mean, mean);
    update(in.running_var, Map<Unbiased>(call, {variance, total}));
    return {call.Cast(mean.Arrange({1}), in.mean.dtype()),
            Map<OverDeviation>(call, {1, variance.Arrange({1}), in.eps},
                               channels.Result(1, in.mean.dtype()))};
  }
};

struct GatherStats {
  static constexpr auto kOp = "aten::batch_norm_gather_stats";
  static constexpr auto kWrites = "running_mean running_var";

  struct Arguments : GatherStatsArguments {
    CARDLESS_ARGUMENT(int64_t, count);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const Dtype type = Channels(call, in.mean).type();
    return GatherStatsWithCounts::Combine(
        call, in,
        Fill<kFloats>(call, call.Temporary(type, {in.mean.size(0)}), in.count));
  }
};

}  // namespace

CARDLESS_EXPORT(GatherStatsWithCounts, GatherStats);

}  // namespace cardless
