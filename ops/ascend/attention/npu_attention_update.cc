// Merging the attention of the same queries to different keys.

#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/layouts.h"
#include "ops/ascend/attention/packed_statistics.h"
#include "ops/ascend/attention/samples.h"
#include "ops/lib/attention/statistics.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Gives the statistics of both parts together, and the share of each. A part
// whose total is 0 has seen no key.
struct MergeStatistics : Pointwise<4, Promote::kCommon, kWideFloats> {
  static auto Apply(auto maximum_a, auto total_a, auto maximum_b,
                    auto total_b) {
    const auto maximum =
        Select(total_a == 0, maximum_b,
               Select(total_b == 0, maximum_a, Maximum(maximum_a, maximum_b)));
    const auto a = Select(total_a == 0, 0, total_a * Exp(maximum_a - maximum));
    const auto b = Select(total_b == 0, 0, total_b * Exp(maximum_b - maximum));
    const auto divisor = Select(a + b == 0, 1, a + b);
    return std::array{maximum, a + b, a / divisor, b / divisor};
  }
};

struct MergeOutputs : Pointwise<4, Promote::kCommon, kWideFloats> {
  static auto Apply(auto a, auto share_a, auto b, auto share_b) {
    return Select(share_a == 0, 0, a * share_a) +
           Select(share_b == 0, 0, b * share_b);
  }
};

// With its logsumexp as its maximum. Either infinity stands for no key.
struct TotalOfPart : Pointwise<1, Promote::kCommon, kWideFloats> {
  template <typename V>
  static V Apply(V logsumexp) {
    return Select(Abs(logsumexp) == Highest<V>(), V(0), 1);
  }
};

struct AttentionUpdate {
  static constexpr auto kOp = "npu::npu_attention_update";
  static constexpr auto kSignature =
      "(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "local_out[0], lse[0]";

  static std::array<Tensor, 2> Plan(Call call, List<Tensor> lse,
                                    List<Tensor> outputs, int64_t update_type) {
    AcceptRange(call, "update_type", update_type, 0, 1);
    AcceptRange(call, "the length of lse", lse.size(), 1, 16);
    call.Check(outputs.size() == lse.size(), "`local_out` has ", outputs.size(),
               " tensors, but `lse` has ", lse.size());
    const Tensor first = outputs[0];
    AcceptDtypes(call, "local_out", first, kFloats);
    AcceptRank(call, "local_out", first, 2);
    call.Check(first.size(1) % 8 == 0 && first.size(1) <= 512,
               "`local_out` has ", first.size(1),
               " features, but needs a multiple of 8, up to 512");
    AcceptDtypes(call, "lse", lse[0], kWideFloats);
    for (int i = 0; i < lse.size(); ++i) {
      AcceptLike(call, "local_out", outputs[i], "local_out[0]", first);
      AcceptDtypeOf(call, "lse", lse[i], "lse[0]", lse[0]);
      AcceptShape(call, "lse", lse[i], {first.size(0)});
    }

    Tensor maxima = lse[0];
    Tensor totals = Map<TotalOfPart>(call, {maxima});
    Tensor output = first;
    for (int i = 1; i < lse.size(); ++i) {
      const auto [new_maxima, new_totals, share_a, share_b] =
          Map<MergeStatistics>(
              call, {maxima, totals, lse[i], Map<TotalOfPart>(call, {lse[i]})});
      maxima = new_maxima;
      totals = new_totals;
      output = Map<MergeOutputs>(call, {output, share_a.Unsqueeze(1),
                                        outputs[i], share_b.Unsqueeze(1)});
    }
    return {call.Cast(output, first.dtype()),
            update_type == 1
                ? Map<LogSumExp>(call, {maxima, totals, __builtin_inf()})
                : Tensor()};
  }
};

struct RingAttentionUpdate {
  static constexpr auto kOp = "npu::npu_ring_attention_update";
  static constexpr auto kSignature =
      "(Tensor prev_attn_out, Tensor prev_softmax_max, Tensor "
      "prev_softmax_sum, Tensor cur_attn_out, Tensor cur_softmax_max, Tensor "
      "cur_softmax_sum, *, Tensor? actual_seq_qlen=None, str "
      "input_layout='SBH', str input_softmax_layout='') -> (Tensor, Tensor, "
      "Tensor)";
  static constexpr auto kSizes =
      "prev_attn_out, prev_softmax_max, prev_softmax_sum";

  static std::array<Tensor, 3> Plan(Call call, Tensor output_a, Tensor maxima_a,
                                    Tensor totals_a, Tensor output_b,
                                    Tensor maxima_b, Tensor totals_b,
                                    Tensor query_totals, Text layout_name,
                                    Text softmax_layout) {
    static constexpr const char* kLayouts[] = {"SBH", "TND"};
    const HeadLayout layout(
        kLayouts[AcceptWords(call, "input_layout", layout_name, kLayouts)]);
    const HeadLayout statistic_layout = layout.statistics();
    AcceptWords(call, "input_softmax_layout", softmax_layout,
                {"", "SBH", "TND"});
    call.Check(layout.is_packed() || softmax_layout != "TND",
               "`input_softmax_layout` is 'TND', but `input_layout` is not");
    if (layout.is_packed())
      Require(call, "actual_seq_qlen", query_totals, "for the layout TND");
    AcceptDtypes(call, "actual_seq_qlen", query_totals, kLongIndex);
    AcceptDtypes(call, "prev_attn_out", output_a, kFloats);
    AcceptLike(call, "cur_attn_out", output_b, "prev_attn_out", output_a);
    AcceptDtypes(call, "prev_softmax_max", maxima_a, kWideFloats);
    AcceptRank(call, "prev_softmax_max", maxima_a, layout.is_packed() ? 3 : 4);
    const int64_t heads = maxima_a.size(1);
    AcceptRange(call, "the heads of prev_softmax_max", heads, 1);
    const auto by_head = [&](Tensor output) {
      return layout.View(call, "prev_attn_out", output, heads);
    };
    const auto accept = [&](const char* name, Tensor statistic) {
      AcceptDtypeOf(call, name, statistic, "prev_softmax_max", maxima_a);
      AcceptShape(call, name, statistic,
                  statistic_layout.Sizes(by_head(output_a).sizes().First(3) +
                                         Shape{kStatisticCopies}));
    };
    accept("prev_softmax_max", maxima_a);
    accept("prev_softmax_sum", totals_a);
    accept("cur_softmax_max", maxima_b);
    accept("cur_softmax_sum", totals_b);

    Tensor samples;
    if (layout.is_packed() && softmax_layout != "TND") {
      const Lengths lengths = {Upload(call, query_totals), Lengths::kTotals};
      samples =
          SampleTable(call, query_totals.numel(), lengths, lengths).Finish({});
    }
    const auto by_query = [&](Tensor shares) {
      shares = shares.Narrow(-1, 0, 1);
      return statistic_layout.View(
          call, "a share",
          samples ? ReorderPacked(call, shares, samples, /*to_card=*/false)
                  : shares,
          heads);
    };
    const auto [maxima, totals, share_a, share_b] =
        Map<MergeStatistics>(call, {maxima_a, totals_a, maxima_b, totals_b});
    const Tensor output = call.Result(0, output_a.dtype(), output_a.sizes());
    Map<MergeOutputs>(call,
                      {by_head(output_a), by_query(share_a), by_head(output_b),
                       by_query(share_b)},
                      by_head(output));
    return {output, maxima, totals};
  }
};

}  // namespace

CARDLESS_EXPORT(AttentionUpdate, RingAttentionUpdate);

}  // namespace cardless
