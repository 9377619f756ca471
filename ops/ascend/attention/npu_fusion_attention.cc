// The forward pass of the three versions of npu_fusion_attention.

#include <array>
#include <cstdint>

#include "ops/ascend/attention/fusion_attention.h"
#include "ops/ascend/attention/joined.h"
#include "ops/lib/attention/forward.h"
#include "ops/lib/common/dropout_bits.h"

namespace cardless {
namespace {

// Returns the output, the softmax's maxima and sums, and an empty tensor that
// the vendor reserves.
std::array<Tensor, 4> FusionForward(Call call, const FusionProblem& problem) {
  const Tensor query = problem.inputs.query;
  const Tensor output = problem.Result(0, query.dtype(), problem.OutputSizes());
  const Tensor maxima =
      problem.Result(1, problem.type(), problem.StatisticSizes());
  const Tensor totals =
      problem.Result(2, problem.type(), problem.StatisticSizes());
  Attend(call, problem.options, problem.inputs, problem.ByHead(output, query),
         {problem.StatisticByHead(maxima), problem.StatisticByHead(totals)});
  return {output, problem.Reorder(maxima, /*to_card=*/true),
          problem.Reorder(totals, /*to_card=*/true),
          call.Result(3, query.dtype(), {0})};
}

// Returns the number of attention scores, which is the size of a dropout mask.
int64_t CountScores(Call call, const FusionProblem& problem,
                    const FusionArguments& in) {
  if (!problem.options.is_packed)
    return problem.RowSizes().Product() * problem.inputs.key.size(2);
  const auto length = [call](Value list, int i) {
    return LengthOf({call, list.abi()}, i);
  };
  int64_t count = 0;
  for (int i = 0; i < problem.inputs.query.size(0); ++i)
    count += length(in.actual_seq_qlen, i) * length(in.actual_seq_kvlen, i);
  return count * in.head_num;
}

// Versions 1 and 2 can be given a dropout mask. As on the card, `seed` and
// `offset` are only passed on, so that the backward pass can regenerate it.
template <typename Version>
struct FusionForwardArguments : Version {
  CARDLESS_ARGUMENT(double, scale);
  CARDLESS_ARGUMENT(Tensor, dropout_mask);
  CARDLESS_ARGUMENT(int64_t, seed);
  CARDLESS_ARGUMENT(int64_t, offset);
};

std::array<Value, 7> FusionForward(Call call, const FusionArguments& in,
                                   const FusionOptions& more, Tensor kept,
                                   RandomState state) {
  FusionProblem problem(call, in, more);
  AcceptDtypes(call, "dropout_mask", kept, 1 << kCardlessU8);
  if (kept) {
    problem.inputs.kept = call.Flatten(kept);
  } else if (problem.options.dropout > 0) {
    state = RandomState::Reserve(call);
    problem.inputs.seed = Int64Tensor(call, state.seed);
    problem.inputs.offset = Int64Tensor(call, state.offset);
  }
  const auto [output, maxima, totals, reserved] = FusionForward(call, problem);
  return {output,
          maxima,
          totals,
          reserved,
          state.seed,
          state.offset,
          CountScores(call, problem, in)};
}

// The last three results are numbers. They are SymInt here and int in the
// vendor's schemas, because a traced graph would treat an int as a constant.
constexpr char kTensorSizes[] = R"(
layout = input_layout.upper()
sizes = dict(zip(layout, query.shape), N=head_num)
rows = [sizes[letter] for letter in ("TN" if layout == "TND" else "BNS")]
features = query.size(-1)
if key.size(-1) != value.size(-1):
    features = fixed(features, key.size(-1), value.size(-1))
tensors = resized(query, -1, features), [*rows, 8], [*rows, 8], [0]
)";
constexpr char kWithNumbers[] = R"(
draws = keep_prob < 1 and dropout_mask is None
state = (drawn(), drawn()) if draws else (seed, offset)
numels = fixed() if layout == "TND" else prod(rows) * key.size(layout.index("S"))
*tensors, *state, numels
)";
constexpr char kWithScalars[] = "*tensors, [1], [1]";

struct FusionAttention {
  static constexpr auto kOp = "npu::npu_fusion_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, int head_num, str "
      "input_layout, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, float scale=1., float keep_prob=1., int "
      "pre_tockens=2147483647, int next_tockens=2147483647, int "
      "inner_precise=0, int[]? prefix=None, int[]? actual_seq_qlen=None, "
      "int[]? actual_seq_kvlen=None, int sparse_mode=0, bool "
      "gen_mask_parallel=True, bool sync=False, str softmax_layout='', Tensor? "
      "sink=None, Tensor? dropout_mask=None, int seed=0, int offset=0) -> "
      "(Tensor, Tensor, Tensor, Tensor, SymInt, SymInt, SymInt)";
  static constexpr auto kBackward =
      "query, key, value, pse, sink: npu_fusion_attention_grad(query, key, "
      "value, grad, head_num, input_layout, pse, padding_mask, atten_mask, "
      "result1, result2, result3, result0, scale, keep_prob, pre_tockens, "
      "next_tockens, inner_precise, result4, result5, result6, prefix, "
      "actual_seq_qlen, actual_seq_kvlen, sparse_mode, gen_mask_parallel, "
      "sync, softmax_layout, sink)";
  static constexpr auto kSizes = kJoined<kTensorSizes, kWithNumbers>;
  static constexpr bool kRandom = true;

  static std::array<Value, 7> Plan(
      Call call, const FusionForwardArguments<FusionV1Arguments>& in) {
    return FusionForward(call, in, in.Options(call, in.scale), in.dropout_mask,
                         {in.seed, in.offset});
  }
};

struct FusionAttentionV2 {
  static constexpr auto kOp = "npu::npu_fusion_attention_v2";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, int head_num, str "
      "input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, Tensor? query_rope=None, Tensor? key_rope=None, float "
      "scale=1., float keep_prob=1., int pre_tokens=2147483647, int "
      "next_tokens=2147483647, int inner_precise=0, int[]? prefix=None, int[]? "
      "actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, "
      "bool gen_mask_parallel=True, bool sync=False, int pse_type=1, int[]? "
      "q_start_idx=None, int[]? kv_start_idx=None, str softmax_layout='', "
      "Tensor? sink=None, Tensor? dropout_mask=None, int seed=0, int offset=0) "
      "-> (Tensor, Tensor, Tensor, Tensor, SymInt, SymInt, SymInt)";
  static constexpr auto kBackward =
      "query, key, value, pse, query_rope, key_rope, sink: "
      "npu_fusion_attention_grad_v2(query, key, value, grad, head_num, "
      "input_layout, pse, padding_mask, atten_mask, result1, result2, result3, "
      "result0, query_rope, key_rope, scale, keep_prob, pre_tokens, "
      "next_tokens, inner_precise, result4, result5, result6, prefix, "
      "actual_seq_qlen, actual_seq_kvlen, sparse_mode, gen_mask_parallel, "
      "sync, pse_type, q_start_idx, kv_start_idx, softmax_layout, sink)";
  static constexpr auto kSizes = kJoined<kTensorSizes, kWithNumbers>;
  static constexpr bool kRandom = true;

  static std::array<Value, 7> Plan(
      Call call, const FusionForwardArguments<FusionV2Arguments>& in) {
    return FusionForward(call, in, in.Options(call, in.scale), in.dropout_mask,
                         {in.seed, in.offset});
  }
};

struct FusionAttentionV3 {
  static constexpr auto kOp = "npu::npu_fusion_attention_v3";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, int head_num, str "
      "input_layout, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, float scale=1., float keep_prob=1., int "
      "pre_tockens=2147483647, int next_tockens=2147483647, int "
      "inner_precise=0, SymInt[]? prefix=None, Tensor? actual_seq_qlen=None, "
      "Tensor? actual_seq_kvlen=None, int sparse_mode=0, bool "
      "gen_mask_parallel=True, bool sync=False, str softmax_layout='', Tensor? "
      "sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "query, key, value, pse, sink: npu_fusion_attention_grad_v3(query, key, "
      "value, grad, head_num, input_layout, pse, padding_mask, atten_mask, "
      "result1, result2, result3, result0, scale, keep_prob, pre_tockens, "
      "next_tockens, inner_precise, result4, result5, prefix, actual_seq_qlen, "
      "actual_seq_kvlen, sparse_mode, gen_mask_parallel, sync, softmax_layout, "
      "sink)";
  static constexpr auto kSizes = kJoined<kTensorSizes, kWithScalars>;
  static constexpr auto kHostArguments = "actual_seq_qlen actual_seq_kvlen";
  static constexpr bool kRandom = true;

  struct Arguments : FusionV1Arguments {
    CARDLESS_ARGUMENT(double, scale);
  };

  static std::array<Tensor, 6> Plan(Call call, const Arguments& in) {
    FusionProblem problem(call, in, in.Options(call, in.scale));
    const RandomState state =
        in.keep_prob < 1 ? RandomState::Reserve(call) : RandomState();
    problem.inputs.seed = Int64Tensor(call, state.seed);
    problem.inputs.offset = Int64Tensor(call, state.offset);
    const auto [output, maxima, totals, reserved] =
        FusionForward(call, problem);
    return {output,
            maxima,
            totals,
            reserved,
            problem.inputs.seed,
            problem.inputs.offset};
  }
};

}  // namespace

CARDLESS_EXPORT(FusionAttention, FusionAttentionV2, FusionAttentionV3);

}  // namespace cardless
