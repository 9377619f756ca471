// `gen_mask_parallel` and `sync` say when the card makes its dropout mask. Here
// none is made.

#include <array>
#include <cstdint>

#include "ops/ascend/attention/fusion_attention.h"
#include "ops/ascend/attention/joined.h"
#include "ops/lib/attention/forward.h"
#include "ops/lib/common/dropout_bits.h"

namespace cardless {
namespace {

// The output, the two statistics, and an empty tensor that is reserved.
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

int64_t CountScores(Call call, const FusionProblem& problem,
                    const FusionArguments& a) {
  if (!problem.options.is_packed)
    return problem.RowSizes().Product() * problem.inputs.key.size(2);
  const auto length = [call](Value list, int i) {
    return LengthOf({call, list.abi()}, i);
  };
  int64_t count = 0;
  for (int i = 0; i < problem.inputs.query.size(0); ++i)
    count += length(a.query_totals, i) * length(a.key_totals, i);
  return count * a.heads;
}

// As on the card, `state` serves only the backward of a mask that is given.
std::array<Value, 7> FusionForward(Call call, const FusionArguments& arguments,
                                   Tensor kept, RandomState state) {
  FusionProblem problem(call, arguments);
  AcceptDtypes(call, "dropout_mask", kept, 1 << kCardlessU8);
  if (kept) {
    problem.inputs.kept = call.Flatten(kept);
  } else if (problem.options.dropout > 0) {
    state = RandomState::Reserve(call);
    problem.inputs.seed = Word(call, state.seed);
    problem.inputs.offset = Word(call, state.offset);
  }
  const auto [output, maxima, totals, reserved] = FusionForward(call, problem);
  return {output,
          maxima,
          totals,
          reserved,
          state.seed,
          state.offset,
          CountScores(call, problem, arguments)};
}

// The last three results are numbers. The schemas call them SymInt where the
// vendor's say int, or a traced graph would hold them as constants.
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
      Call call, Tensor query, Tensor key, Tensor value, int64_t heads,
      Text layout, Tensor pse, Tensor padding_mask, Tensor mask, double scale,
      double keep_prob, int64_t before, int64_t after, int64_t inner_precise,
      List<int64_t> prefix, Value query_totals, Value key_totals, int64_t mode,
      bool /*gen_mask_parallel*/, bool /*sync*/, Text softmax_layout,
      Tensor sink, Tensor kept, int64_t seed, int64_t offset) {
    return FusionForward(
        call,
        {query, key, value, heads, layout, pse, padding_mask, mask, scale,
         keep_prob, before, after, inner_precise, prefix, query_totals,
         key_totals, mode, softmax_layout, sink},
        kept, {seed, offset});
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
      Call call, Tensor query, Tensor key, Tensor value, int64_t heads,
      Text layout, Tensor pse, Tensor padding_mask, Tensor mask,
      Tensor query_rope, Tensor key_rope, double scale, double keep_prob,
      int64_t before, int64_t after, int64_t inner_precise,
      List<int64_t> prefix, Value query_totals, Value key_totals, int64_t mode,
      bool /*gen_mask_parallel*/, bool /*sync*/, int64_t pse_type,
      List<int64_t> query_start, List<int64_t> key_start, Text softmax_layout,
      Tensor sink, Tensor kept, int64_t seed, int64_t offset) {
    RefuseStarts(call, query_start, key_start);
    return FusionForward(
        call, {query,      key,          value,          heads,  layout,
               pse,        padding_mask, mask,           scale,  keep_prob,
               before,     after,        inner_precise,  prefix, query_totals,
               key_totals, mode,         softmax_layout, sink,   query_rope,
               key_rope,   pse_type},
        kept, {seed, offset});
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
  static constexpr bool kRandom = true;

  static std::array<Tensor, 6> Plan(
      Call call, Tensor query, Tensor key, Tensor value, int64_t heads,
      Text layout, Tensor pse, Tensor padding_mask, Tensor mask, double scale,
      double keep_prob, int64_t before, int64_t after, int64_t inner_precise,
      List<int64_t> prefix, Tensor query_totals, Tensor key_totals,
      int64_t mode, bool /*gen_mask_parallel*/, bool /*sync*/,
      Text softmax_layout, Tensor sink) {
    FusionProblem problem(
        call, {query, key, value, heads, layout, pse, padding_mask, mask, scale,
               keep_prob, before, after, inner_precise, prefix, query_totals,
               key_totals, mode, softmax_layout, sink});
    const RandomState state =
        keep_prob < 1 ? RandomState::Reserve(call) : RandomState();
    problem.inputs.seed = Word(call, state.seed);
    problem.inputs.offset = Word(call, state.offset);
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
