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

// Despite their names, `mean` and `invstd` hold each replica's sums and sums of
// squares. The running variance follows the biased one.
struct GatherStatsUpdate {
  static constexpr auto kOp = "npu::batch_norm_gather_stats_update";
  static constexpr auto kSignature =
      "(Tensor input, Tensor mean, Tensor invstd, Tensor? running_mean, "
      "Tensor? running_var, float momentum, float eps, Tensor counts) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes = "[input.size(1)]";
  static constexpr auto kWrites = "running_mean running_var";

  static std::array<Tensor, 2> Plan(Call call, Tensor input, Tensor sums,
                                    Tensor squares, Tensor running_mean,
                                    Tensor running_var, double momentum,
                                    double eps, Tensor counts) {
    AcceptRanks(call, "input", input, 2, kVendorMaxRank);
    AcceptRank(call, "counts", counts, 1);
    AcceptDtypes(call, "mean", sums, kFloats);
    AcceptShape(call, "mean", sums, {counts.size(0), input.size(1)});
    AcceptShape(call, "invstd", squares, sums.sizes());
    const Dtype type = LaneType(sums.dtype());
    const auto total = [&](Tensor rows) {
      return Reduce<Summation<kFloats>>(
                 call, call.Temporary(type, {1, rows.size(1)}), type, {rows})
          .Arrange({1});
    };
    const auto [mean, variance] = Map<MomentsOfSums>(
        call, {total(sums), total(squares),
               total(call.Cast(counts, kCardlessI32).Unsqueeze(1))});
    const auto update = [&](const char* name, Tensor running, Tensor value) {
      if (!running) return;
      AcceptDtypes(call, name, running, kFloats);
      AcceptShape(call, name, running, value.sizes());
      Map<MovingAverage>(call, {running, value, 1 - momentum, momentum},
                         running);
    };
    update("running_mean", running_mean, mean);
    update("running_var", running_var, variance);
    return {call.Cast(mean, sums.dtype()),
            Map<OverDeviation>(call, {1, variance, eps},
                               call.Result(1, sums.dtype(), mean.sizes()))};
  }
};

}  // namespace

CARDLESS_EXPORT(GatherStatsUpdate);

}  // namespace cardless
