// `numels`, `gen_mask_parallel` and `sync` are about the card's dropout mask.
// Here none is made.

#include <array>
#include <cstdint>

#include "ops/ascend/attention/fusion_attention.h"
#include "ops/lib/attention/backward.h"
#include "ops/lib/attention/statistics.h"

namespace cardless {
namespace {

// What the forward pass returned, and the gradient of its output.
struct FusionSaved {
  Tensor grad;
  Tensor output;
  Tensor maxima;
  Tensor totals;
  Tensor reserved;
  Tensor seed;
  Tensor offset;
};

Tensor SavedStatistic(Call call, const FusionProblem& problem, const char* name,
                      Tensor statistic) {
  Require(call, name, statistic, "from the forward pass");
  AcceptDtypes(call, name, statistic, kWideFloats);
  AcceptShape(call, name, statistic, problem.StatisticSizes());
  return problem.StatisticByHead(
      problem.Reorder(call.Cast(statistic, problem.type()), /*to_card=*/false)
          .Narrow(-1, 0, 1));
}

// Of query, key, value, pse, query_rope, key_rope and sink.
std::array<Tensor, 7> FusionBackward(Call call, const FusionArguments& a,
                                     const FusionSaved& saved) {
  FusionProblem problem(call, a);
  AttentionInputs<Tensor>& in = problem.inputs;
  Require(call, "attention_in", saved.output, "from the forward pass");
  AcceptShape(call, "attention_in", saved.output, problem.OutputSizes());
  AcceptShape(call, "dy", saved.grad, problem.OutputSizes());
  AcceptDtypeOf(call, "attention_in", saved.output, "query", a.query);
  AcceptDtypeOf(call, "dy", saved.grad, "query", a.query);
  call.Check(!saved.reserved || saved.reserved.numel() == 0,
             "`softmax_in` is reserved, and has to be None or empty");
  if (a.keep_prob < 1) {
    Require(call, "seed", saved.seed, "from the forward pass, for dropout");
    Require(call, "offset", saved.offset, "from the forward pass, for dropout");
    in.seed = saved.seed;
    in.offset = saved.offset;
  }
  const SoftmaxStatistics<Tensor> statistics = {
      SavedStatistic(call, problem, "softmax_max", saved.maxima),
      SavedStatistic(call, problem, "softmax_sum", saved.totals)};

  const auto like = [&](Tensor input) {
    return input ? problem.Result(-1, input.dtype(), input.sizes())
                 : call.Temporary(a.query.dtype(), {0});
  };
  const std::array results = {
      like(a.query),
      like(a.key),
      like(a.value),
      a.pse ? like(a.pse) : Tensor(),
      like(a.query_rope),
      like(a.key_rope),
      a.sink ? like(a.sink) : call.Temporary(kCardlessF32, {0})};
  AttendBackward(
      call, problem.options, in,
      {.output = problem.ByHead(saved.output, in.query),
       .statistics = statistics,
       .of_output = problem.ByHead(saved.grad, in.query),
       .of_query = problem.ByHead(results[0], in.query),
       .of_key = problem.ByHead(results[1], in.key),
       .of_value = problem.ByHead(results[2], in.key),
       .of_more_query =
           a.query_rope ? problem.ByHead(results[4], in.query) : Tensor(),
       .of_more_key =
           a.key_rope ? problem.ByHead(results[5], in.key) : Tensor(),
       .of_bias = results[3],
       .of_sink = a.sink ? results[6] : Tensor()});
  return results;
}

std::array<Tensor, 5> WithoutRope(const std::array<Tensor, 7>& all) {
  return {all[0], all[1], all[2], all[3], all[6]};
}

struct FusionAttentionGrad {
  static constexpr auto kOp = "npu::npu_fusion_attention_grad";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str "
      "input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, "
      "Tensor? softmax_in=None, Tensor? attention_in=None, float "
      "scale_value=1., float keep_prob=1., int pre_tockens=2147483647, int "
      "next_tockens=2147483647, int inner_precise=0, SymInt seed=0, SymInt "
      "offset=0, "
      "SymInt numels=0, int[]? prefix=None, int[]? actual_seq_qlen=None, "
      "int[]? "
      "actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
      "bool sync=False, str softmax_layout='', Tensor? sink=None) -> (Tensor, "
      "Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "query, key, value, pse, sink";

  static std::array<Tensor, 5> Plan(
      Call call, Tensor query, Tensor key, Tensor value, Tensor grad,
      int64_t heads, Text layout, Tensor pse, Tensor padding_mask, Tensor mask,
      Tensor maxima, Tensor totals, Tensor reserved, Tensor output,
      double scale, double keep_prob, int64_t before, int64_t after,
      int64_t inner_precise, int64_t seed, int64_t offset, int64_t /*numels*/,
      List<int64_t> prefix, Value query_totals, Value key_totals, int64_t mode,
      bool /*gen_mask_parallel*/, bool /*sync*/, Text softmax_layout,
      Tensor sink) {
    return WithoutRope(FusionBackward(
        call,
        {query, key, value, heads, layout, pse, padding_mask, mask, scale,
         keep_prob, before, after, inner_precise, prefix, query_totals,
         key_totals, mode, softmax_layout, sink},
        {grad, output, maxima, totals, reserved, Word(call, seed),
         Word(call, offset)}));
  }
};

struct FusionAttentionGradV2 {
  static constexpr auto kOp = "npu::npu_fusion_attention_grad_v2";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str "
      "input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, "
      "Tensor? softmax_in=None, Tensor? attention_in=None, Tensor? "
      "query_rope=None, Tensor? key_rope=None, float scale_value=1., float "
      "keep_prob=1., int pre_tokens=2147483647, int next_tokens=2147483647, "
      "int inner_precise=0, SymInt seed=0, SymInt offset=0, SymInt numels=0, "
      "int[]? "
      "prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, "
      "int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, int "
      "pse_type=1, int[]? q_start_idx=None, int[]? kv_start_idx=None, str "
      "softmax_layout='', Tensor? sink=None) -> (Tensor, Tensor, Tensor, "
      "Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "query, key, value, pse, query_rope, key_rope, sink";

  static std::array<Tensor, 7> Plan(
      Call call, Tensor query, Tensor key, Tensor value, Tensor grad,
      int64_t heads, Text layout, Tensor pse, Tensor padding_mask, Tensor mask,
      Tensor maxima, Tensor totals, Tensor reserved, Tensor output,
      Tensor query_rope, Tensor key_rope, double scale, double keep_prob,
      int64_t before, int64_t after, int64_t inner_precise, int64_t seed,
      int64_t offset, int64_t /*numels*/, List<int64_t> prefix,
      Value query_totals, Value key_totals, int64_t mode,
      bool /*gen_mask_parallel*/, bool /*sync*/, int64_t pse_type,
      List<int64_t> query_start, List<int64_t> key_start, Text softmax_layout,
      Tensor sink) {
    RefuseStarts(call, query_start, key_start);
    return FusionBackward(
        call, {query,      key,          value,          heads,  layout,
               pse,        padding_mask, mask,           scale,  keep_prob,
               before,     after,        inner_precise,  prefix, query_totals,
               key_totals, mode,         softmax_layout, sink,   query_rope,
               key_rope,   pse_type},
        {grad, output, maxima, totals, reserved, Word(call, seed),
         Word(call, offset)});
  }
};

struct FusionAttentionGradV3 {
  static constexpr auto kOp = "npu::npu_fusion_attention_grad_v3";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str "
      "input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, "
      "Tensor? softmax_in=None, Tensor? attention_in=None, float "
      "scale_value=1., float keep_prob=1., int pre_tockens=2147483647, int "
      "next_tockens=2147483647, int inner_precise=0, Tensor? seed=None, "
      "Tensor? offset=None, SymInt[]? prefix=None, Tensor? "
      "actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, int sparse_mode=0, "
      "bool gen_mask_parallel=True, bool sync=False, str softmax_layout='', "
      "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "query, key, value, pse, sink";

  static std::array<Tensor, 5> Plan(
      Call call, Tensor query, Tensor key, Tensor value, Tensor grad,
      int64_t heads, Text layout, Tensor pse, Tensor padding_mask, Tensor mask,
      Tensor maxima, Tensor totals, Tensor reserved, Tensor output,
      double scale, double keep_prob, int64_t before, int64_t after,
      int64_t inner_precise, Tensor seed, Tensor offset, List<int64_t> prefix,
      Tensor query_totals, Tensor key_totals, int64_t mode,
      bool /*gen_mask_parallel*/, bool /*sync*/, Text softmax_layout,
      Tensor sink) {
    return WithoutRope(FusionBackward(
        call,
        {query, key, value, heads, layout, pse, padding_mask, mask, scale,
         keep_prob, before, after, inner_precise, prefix, query_totals,
         key_totals, mode, softmax_layout, sink},
        {grad, output, maxima, totals, reserved, Upload(call, seed),
         Upload(call, offset)}));
  }
};

}  // namespace

CARDLESS_EXPORT(FusionAttentionGrad, FusionAttentionGradV2,
                FusionAttentionGradV3);

}  // namespace cardless
