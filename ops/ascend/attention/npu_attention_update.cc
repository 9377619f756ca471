// Operators that merge partial attention results, which were computed for the
// same queries over different keys.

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

// Computes the merged softmax maximum and sum of two parts, and the weight of
// each part. A part whose sum is 0 has attended to no key.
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

// Computes the softmax sum of a part whose logsumexp is used as its maximum.
// That is 1, or 0 if an infinite logsumexp says that the part had no key.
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
    AcceptRange(call, "the length of lse", lse.size(), 1);
    call.Check(outputs.size() == lse.size(), "`local_out` has ", outputs.size(),
               " tensors, but `lse` has ", lse.size());
    const Tensor first = outputs[0];
    AcceptDtypes(call, "local_out", first, kFloats);
    AcceptRank(call, "local_out", first, 2);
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
  static constexpr auto kHostArguments = "actual_seq_qlen";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, prev_attn_out);
    CARDLESS_ARGUMENT(Tensor, prev_softmax_max);
    CARDLESS_ARGUMENT(Tensor, prev_softmax_sum);
    CARDLESS_ARGUMENT(Tensor, cur_attn_out);
    CARDLESS_ARGUMENT(Tensor, cur_softmax_max);
    CARDLESS_ARGUMENT(Tensor, cur_softmax_sum);
    CARDLESS_ARGUMENT(Tensor, actual_seq_qlen);
    CARDLESS_ARGUMENT(Text, input_layout);
    CARDLESS_ARGUMENT(Text, input_softmax_layout);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    static constexpr const char* kLayouts[] = {"SBH", "TND"};
    const HeadLayout layout(
        kLayouts[AcceptWords(call, "input_layout", in.input_layout, kLayouts)]);
    const HeadLayout statistic_layout = layout.statistics();
    AcceptWords(call, "input_softmax_layout", in.input_softmax_layout,
                {"", "SBH", "TND"});
    call.Check(layout.is_packed() || in.input_softmax_layout != "TND",
               "`input_softmax_layout` is 'TND', but `input_layout` is not");
    if (layout.is_packed())
      Require(call, "actual_seq_qlen", in.actual_seq_qlen,
              "for the layout TND");
    AcceptDtypes(call, "actual_seq_qlen", in.actual_seq_qlen, kAnyIndex);
    AcceptDtypes(call, "prev_attn_out", in.prev_attn_out, kFloats);
    AcceptLike(call, "cur_attn_out", in.cur_attn_out, "prev_attn_out",
               in.prev_attn_out);
    AcceptDtypes(call, "prev_softmax_max", in.prev_softmax_max, kWideFloats);
    AcceptRank(call, "prev_softmax_max", in.prev_softmax_max,
               layout.is_packed() ? 3 : 4);
    const int64_t heads = in.prev_softmax_max.size(1);
    AcceptRange(call, "the heads of prev_softmax_max", heads, 1);
    const auto by_head = [&](Tensor output) {
      return layout.View(call, "prev_attn_out", output, heads);
    };
    const auto accept = [&](const char* name, Tensor statistic) {
      AcceptDtypeOf(call, name, statistic, "prev_softmax_max",
                    in.prev_softmax_max);
      AcceptShape(
          call, name, statistic,
          statistic_layout.Sizes(by_head(in.prev_attn_out).sizes().First(3) +
                                 Shape{kStatisticCopies}));
    };
    accept("prev_softmax_max", in.prev_softmax_max);
    accept("prev_softmax_sum", in.prev_softmax_sum);
    accept("cur_softmax_max", in.cur_softmax_max);
    accept("cur_softmax_sum", in.cur_softmax_sum);

    Tensor samples;
    if (layout.is_packed() && in.input_softmax_layout != "TND") {
      const Lengths lengths = {Upload(call, in.actual_seq_qlen),
                               Lengths::kTotals};
      samples = SampleTable(call, in.actual_seq_qlen.numel(), lengths, lengths)
                    .Finish({});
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
        Map<MergeStatistics>(call, {in.prev_softmax_max, in.prev_softmax_sum,
                                    in.cur_softmax_max, in.cur_softmax_sum});
    const Tensor output =
        call.Result(0, in.prev_attn_out.dtype(), in.prev_attn_out.sizes());
    Map<MergeOutputs>(call,
                      {by_head(in.prev_attn_out), by_query(share_a),
                       by_head(in.cur_attn_out), by_query(share_b)},
                      by_head(output));
    return {output, maxima, totals};
  }
};

}  // namespace

CARDLESS_EXPORT(AttentionUpdate, RingAttentionUpdate);

}  // namespace cardless
