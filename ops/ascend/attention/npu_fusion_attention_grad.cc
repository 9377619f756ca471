// The backward pass of the three versions of npu_fusion_attention.

#include <array>
#include <cstdint>

#include "ops/ascend/attention/fusion_attention.h"
#include "ops/lib/attention/backward.h"
#include "ops/lib/attention/statistics.h"

namespace cardless {
namespace {

// The results of the forward pass, and the gradient of its output.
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

// Returns the gradients of query, key, value, pse, query_rope, key_rope and
// sink.
std::array<Tensor, 7> FusionBackward(Call call, const FusionArguments& in,
                                     const FusionOptions& more,
                                     const FusionSaved& saved) {
  FusionProblem problem(call, in, more);
  AttentionInputs<Tensor>& inputs = problem.inputs;
  Require(call, "attention_in", saved.output, "from the forward pass");
  AcceptShape(call, "attention_in", saved.output, problem.OutputSizes());
  AcceptShape(call, "dy", saved.grad, problem.OutputSizes());
  AcceptDtypeOf(call, "attention_in", saved.output, "query", in.query);
  AcceptDtypeOf(call, "dy", saved.grad, "query", in.query);
  call.Check(!saved.reserved || saved.reserved.numel() == 0,
             "`softmax_in` is reserved, and has to be None or empty");
  if (in.keep_prob < 1) {
    Require(call, "seed", saved.seed, "from the forward pass, for dropout");
    Require(call, "offset", saved.offset, "from the forward pass, for dropout");
    inputs.seed = saved.seed;
    inputs.offset = saved.offset;
  }
  const SoftmaxStatistics<Tensor> statistics = {
      SavedStatistic(call, problem, "softmax_max", saved.maxima),
      SavedStatistic(call, problem, "softmax_sum", saved.totals)};

  const auto like = [&](Tensor input) {
    return input ? problem.Result(-1, input.dtype(), input.sizes())
                 : call.Temporary(in.query.dtype(), {0});
  };
  const std::array results = {
      like(in.query),
      like(in.key),
      like(in.value),
      in.pse ? like(in.pse) : Tensor(),
      like(more.query_rope),
      like(more.key_rope),
      in.sink ? like(in.sink) : call.Temporary(kCardlessF32, {0})};
  // The card computes no gradient for ALiBi's slopes.
  if (inputs.slopes) Fill<kFloats>(call, results[3], 0);
  AttendBackward(
      call, problem.options, inputs,
      {.output = problem.ByHead(saved.output, inputs.query),
       .statistics = statistics,
       .of_output = problem.ByHead(saved.grad, inputs.query),
       .of_query = problem.ByHead(results[0], inputs.query),
       .of_key = problem.ByHead(results[1], inputs.key),
       .of_value = problem.ByHead(results[2], inputs.key),
       .of_more_query = more.query_rope
                            ? problem.ByHead(results[4], inputs.query)
                            : Tensor(),
       .of_more_key =
           more.key_rope ? problem.ByHead(results[5], inputs.key) : Tensor(),
       .of_bias = inputs.bias ? results[3] : Tensor(),
       .of_sink = in.sink ? results[6] : Tensor()});
  return results;
}

std::array<Tensor, 5> WithoutRope(const std::array<Tensor, 7>& all) {
  return {all[0], all[1], all[2], all[3], all[6]};
}

template <typename Version>
struct FusionGradArguments : Version {
  CARDLESS_ARGUMENT(Tensor, dy);
  CARDLESS_ARGUMENT(Tensor, softmax_max);
  CARDLESS_ARGUMENT(Tensor, softmax_sum);
  CARDLESS_ARGUMENT(Tensor, softmax_in);
  CARDLESS_ARGUMENT(Tensor, attention_in);
  CARDLESS_ARGUMENT(double, scale_value);

  std::array<Tensor, 7> Gradients(Call call, Tensor seed, Tensor offset) const {
    return FusionBackward(
        call, *this, this->Options(call, scale_value),
        {dy, attention_in, softmax_max, softmax_sum, softmax_in, seed, offset});
  }
};

// Before version 3, the state of the dropout generator is passed as numbers.
template <typename Version>
struct FusionGradWithNumbers : FusionGradArguments<Version> {
  CARDLESS_ARGUMENT(int64_t, seed);
  CARDLESS_ARGUMENT(int64_t, offset);
  // This is the size of the card's dropout mask, which cardless does not store.
  CARDLESS_ARGUMENT(int64_t, numels);
};

struct FusionAttentionGrad {
  static constexpr auto kOp = "npu::npu_fusion_attention_grad";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str "
      "input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? "
      "atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, "
      "Tensor? softmax_in=None, Tensor? attention_in=None, float "
      "scale_value=1., float keep_prob=1., int pre_tockens=2147483647, int "
      "next_tockens=2147483647, int inner_precise=0, SymInt seed=0, SymInt "
      "offset=0, SymInt numels=0, int[]? prefix=None, int[]? "
      "actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, "
      "bool gen_mask_parallel=True, bool sync=False, str softmax_layout='', "
      "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "query, key, value, pse, sink";

  static std::array<Tensor, 5> Plan(
      Call call, const FusionGradWithNumbers<FusionV1Arguments>& in) {
    return WithoutRope(in.Gradients(call, Int64Tensor(call, in.seed),
                                    Int64Tensor(call, in.offset)));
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
      "int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? "
      "actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
      "bool sync=False, int pse_type=1, int[]? q_start_idx=None, int[]? "
      "kv_start_idx=None, str softmax_layout='', Tensor? sink=None) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "query, key, value, pse, query_rope, key_rope, sink";

  static std::array<Tensor, 7> Plan(
      Call call, const FusionGradWithNumbers<FusionV2Arguments>& in) {
    return in.Gradients(call, Int64Tensor(call, in.seed),
                        Int64Tensor(call, in.offset));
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
  static constexpr auto kHostArguments = "actual_seq_qlen actual_seq_kvlen";

  struct Arguments : FusionGradArguments<FusionV1Arguments> {
    CARDLESS_ARGUMENT(Tensor, seed);
    CARDLESS_ARGUMENT(Tensor, offset);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    return WithoutRope(
        in.Gradients(call, Upload(call, in.seed), Upload(call, in.offset)));
  }
};

}  // namespace

CARDLESS_EXPORT(FusionAttentionGrad, FusionAttentionGradV2,
                FusionAttentionGradV3);

}  // namespace cardless
