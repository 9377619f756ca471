#include <array>

#include "ops/lib/common/refusals.h"
#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct MomentsOfSums : OnFloats<3> {
  static auto Apply(auto sum, auto squares, auto count) {
    const auto mean = sum / count;
    return std::array{mean, squares / count - mean * mean};
  }
};

// Combines the statistics of all replicas for synchronized batch norm. Despite
// their names, `mean` and `invstd` hold each replica's sums and sums of
// squares. The running variance is updated with the biased variance.
struct GatherStatsUpdate {
  static constexpr auto kOp = "npu::batch_norm_gather_stats_update";
  static constexpr auto kSignature =
      "(Tensor input, Tensor mean, Tensor invstd, Tensor? running_mean, "
      "Tensor? running_var, float momentum, float eps, Tensor counts) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes = "[input.size(1)]";
  static constexpr auto kWrites = "running_mean running_var";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, mean);
    CARDLESS_ARGUMENT(Tensor, invstd);
    CARDLESS_ARGUMENT(Tensor, running_mean);
    CARDLESS_ARGUMENT(Tensor, running_var);
    CARDLESS_ARGUMENT(double, momentum);
    CARDLESS_ARGUMENT(double, eps);
    CARDLESS_ARGUMENT(Tensor, counts);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptRanks(call, "input", in.input, 2, kCardlessMaxRank);
    AcceptRank(call, "counts", in.counts, 1);
    AcceptDtypes(call, "mean", in.mean, kFloats);
    AcceptShape(call, "mean", in.mean, {in.counts.size(0), in.input.size(1)});
    AcceptShape(call, "invstd", in.invstd, in.mean.sizes());
    const Dtype type = LaneType(in.mean.dtype());
    const auto total = [&](Tensor rows) {
      return Reduce<Summation<kFloats>>(
                 call, call.Temporary(type, {1, rows.size(1)}), type, {rows})
          .Arrange({1});
    };
    const auto [mean, variance] = Map<MomentsOfSums>(
        call, {total(in.mean), total(in.invstd),
               total(call.Cast(in.counts, kCardlessI32).Unsqueeze(1))});
    const auto update = [&](const char* name, Tensor running, Tensor value) {
      if (!running) return;
      AcceptDtypes(call, name, running, kFloats);
      AcceptShape(call, name, running, value.sizes());
      Map<MovingAverage>(call, {running, value, 1 - in.momentum, in.momentum},
                         running);
    };
    update("running_mean", in.running_mean, mean);
    update("running_var", in.running_var, variance);
    return {call.Cast(mean, in.mean.dtype()),
            Map<OverDeviation>(call, {1, variance, in.eps},
                               call.Result(1, in.mean.dtype(), mean.sizes()))};
  }
};

}  // namespace

CARDLESS_EXPORT(GatherStatsUpdate);

}  // namespace cardless
