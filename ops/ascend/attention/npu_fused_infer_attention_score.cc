#include <array>
#include <cstdint>

#include "ops/ascend/attention/infer_attention.h"
#include "ops/ascend/attention/joined.h"

namespace cardless {
namespace {

const char* InferLayout(Call call, Text layout) {
  static constexpr const char* kLayouts[] = {
      "BSH",       "BSND",      "BNSD",     "NSD",       "TND",
      "NTD",       "BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "BSH_NBSD",
      "BSND_NBSD", "BNSD_NBSD", "TND_NTD",  "NTD_TND"};
  return kLayouts[AcceptWords(call, "input_layout", layout, kLayouts)];
}

// The three forms of either version. None needs a workspace here.
constexpr char kNumQueryHeads[] = "heads = num_query_heads";
constexpr char kOutputAndLse[] = "output, lse";

struct Returning {
  static constexpr char kEnd[] = ") -> (Tensor, Tensor)";
  static std::array<Tensor, 2> Serve(Call call, const InferArguments& a) {
    return InferProblem(call, a).Queue();
  }
};
struct IntoOut {
  static constexpr char kEnd[] =
      ", Tensor? workspace=None, Tensor(a!)[] out) -> (Tensor, Tensor)";
  static std::array<Tensor, 2> Serve(Call call, const InferArguments& a,
                                     Tensor /*workspace*/, List<Tensor> out) {
    call.Check(out.size() == 2 && out[0] && out[1],
               "`out` has to be two tensors: [attention_out, softmax_lse]");
    const std::array results = InferProblem(call, a).Queue();
    const auto write = [&](const char* name, int i) {
      AcceptDtypes(call, name, out[i], 1 << results[i].dtype());
      AcceptShape(call, name, out[i], results[i].sizes());
      call.Copy(out[i], results[i]);
    };
    write("attention_out", 0);
    if (a.wants_logsumexp) write("softmax_lse", 1);
    return {out[0], out[1]};
  }
};
struct MaxWorkspace {
  static constexpr char kEnd[] = ") -> Tensor";
  static Tensor Serve(Call call, const InferArguments& a) {
    const InferProblem checked(call, a);
    return call.Result(0, a.query.dtype(), {0});
  }
};

constexpr char kInferScoreStart[] =
    "(Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, "
    "Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None, SymInt[]? "
    "actual_seq_lengths_kv=None, Tensor? dequant_scale1=None, Tensor? "
    "quant_scale1=None, Tensor? dequant_scale2=None, Tensor? "
    "quant_scale2=None, Tensor? quant_offset2=None, Tensor? "
    "antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? "
    "key_antiquant_scale=None, Tensor? key_antiquant_offset=None, Tensor? "
    "value_antiquant_scale=None, Tensor? value_antiquant_offset=None, Tensor? "
    "block_table=None, Tensor? query_padding_size=None, Tensor? "
    "kv_padding_size=None, Tensor? key_shared_prefix=None, Tensor? "
    "value_shared_prefix=None, SymInt[]? actual_shared_prefix_len=None, "
    "Tensor? query_rope=None, Tensor? key_rope=None, Tensor? "
    "key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0, int "
    "pre_tokens=2147483647, int next_tokens=2147483647, str "
    "input_layout='BSH', int num_key_value_heads=0, int sparse_mode=0, int "
    "inner_precise=0, int block_size=0, int antiquant_mode=0, int "
    "key_antiquant_mode=0, int value_antiquant_mode=0, bool "
    "softmax_lse_flag=False";

template <typename Form, typename... Last>
struct InferScoreForm {
  static constexpr auto kSignature = kJoined<kInferScoreStart, Form::kEnd>;

  static auto Plan(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor pse, Tensor mask, Value query_lengths,
                   Value key_lengths, Tensor dequant_scale1,
                   Tensor quant_scale1, Tensor dequant_scale2,
                   Tensor output_scale, Tensor output_offset,
                   Tensor cache_scale, Tensor cache_offset, Tensor key_scale,
                   Tensor key_offset, Tensor value_scale, Tensor value_offset,
                   Tensor block_table, Tensor query_padding, Tensor key_padding,
                   Tensor key_prefix, Tensor value_prefix, Value prefix_length,
                   Tensor query_rope, Tensor key_rope, Tensor key_rope_scale,
                   int64_t heads, double scale, int64_t before, int64_t after,
                   Text layout, int64_t key_heads, int64_t mode,
                   int64_t inner_precise, int64_t block_size,
                   int64_t cache_mode, int64_t key_mode, int64_t value_mode,
                   bool wants_logsumexp, Last... last) {
    RefuseInnerScales(call, query,
                      dequant_scale1 || quant_scale1 || dequant_scale2);
    NotImplementedIf(call, static_cast<bool>(key_rope_scale),
                     "`key_rope_antiquant_scale`, which is reserved");
    AcceptRange(call, "sparse_mode", mode, kMaskInBand, kBandFromEnd);
    return Form::Serve(call,
                       {.query = query,
                        .key = key,
                        .value = value,
                        .layout = InferLayout(call, layout),
                        .heads = {"num_heads", heads},
                        .key_heads = key_heads,
                        .scale = scale,
                        .pse = pse,
                        .mask = mask,
                        .mode = mode,
                        .before = before,
                        .after = after,
                        .inner_precise = inner_precise,
                        .query_lengths = {"actual_seq_lengths", query_lengths},
                        .key_lengths = {"actual_seq_lengths_kv", key_lengths},
                        .block_table = block_table,
                        .block_size = block_size,
                        .query_padding = query_padding,
                        .key_padding = key_padding,
                        .key_prefix = key_prefix,
                        .value_prefix = value_prefix,
                        .prefix_length = prefix_length,
                        .query_rope = query_rope,
                        .key_rope = key_rope,
                        .of_both = {{"antiquant_scale", cache_scale},
                                    {"antiquant_offset", cache_offset},
                                    {"antiquant_mode", cache_mode}},
                        .of_key = {{"key_antiquant_scale", key_scale},
                                   {"key_antiquant_offset", key_offset},
                                   {"key_antiquant_mode", key_mode}},
                        .of_value = {{"value_antiquant_scale", value_scale},
                                     {"value_antiquant_offset", value_offset},
                                     {"value_antiquant_mode", value_mode}},
                        .of_output = {{"quant_scale2", output_scale},
                                      {"quant_offset2", output_offset}},
                        .wants_logsumexp = wants_logsumexp},
                       last...);
  }
};

struct InferScore : InferScoreForm<Returning> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score";
  static constexpr auto kSizes =
      kJoined<kNumHeads, kInferShapes, kOutputAndLse>;
};
struct InferScoreOut : InferScoreForm<IntoOut, Tensor, List<Tensor>> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score.out";
  static constexpr auto kSizes = "out[0], out[1]";
  static constexpr auto kAliases = "out[0] out[1]";
};
struct InferScoreWorkspace : InferScoreForm<MaxWorkspace> {
  static constexpr auto kOp =
      "npu::_npu_fused_infer_attention_score_get_max_workspace";
  static constexpr auto kSizes = "[0]";
};

struct InferScoreResults {
  static constexpr auto kOp =
      "npu::_npu_fused_infer_attention_score_infer_output";
  static constexpr auto kSignature =
      "(Tensor query, Tensor value, *, str input_layout='BSH', Tensor? "
      "quant_scale2=None, Tensor? block_table=None, int num_heads=1, int "
      "num_key_value_heads=0, bool softmax_lse_flag=False, Tensor? "
      "query_rope=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      kJoined<kNumHeads, kInferShapes, kOutputAndLse>;

  static std::array<Tensor, 2> Plan(Call call, Tensor query, Tensor value,
                                    Text layout, Tensor output_scale,
                                    Tensor block_table, int64_t heads,
                                    int64_t key_heads, bool wants_logsumexp,
                                    Tensor /*query_rope*/) {
    // Only with such a query does `query_rope` choose the output's dtype.
    RefuseInnerScales(call, query, /*are_given=*/false);
    return InferOperands(call, {.query = query,
                                .value = value,
                                .layout = InferLayout(call, layout),
                                .heads = {"num_heads", heads},
                                .key_heads = key_heads,
                                .block_table = block_table,
                                .of_output = {{.value = output_scale}},
                                .wants_logsumexp = wants_logsumexp})
        .Results();
  }
};

// They name dtypes that PyTorch lacks.
void RefuseInferDtypes(Call call, auto... dtypes) {
  NotImplementedIf(call, (!dtypes.is_none() || ...),
                   "`out_dtype` and the other `*_dtype` arguments");
}

constexpr char kInferScoreV2Start[] =
    "(Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, "
    "Tensor? key_rope=None, Tensor? pse_shift=None, Tensor? atten_mask=None, "
    "SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, Tensor? "
    "block_table=None, Tensor? dequant_scale_query=None, Tensor? "
    "dequant_scale_key=None, Tensor? dequant_offset_key=None, Tensor? "
    "dequant_scale_value=None, Tensor? dequant_offset_value=None, Tensor? "
    "dequant_scale_key_rope=None, Tensor? quant_scale_out=None, Tensor? "
    "quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? "
    "learnable_sink=None, int num_query_heads=1, int num_key_value_heads=0, "
    "float softmax_scale=1.0, int pre_tokens=2147483647, int "
    "next_tokens=2147483647, str input_layout='BSH', int sparse_mode=0, int "
    "block_size=0, int query_quant_mode=0, int key_quant_mode=0, int "
    "value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False, "
    "int? query_dtype=None, int? key_dtype=None, int? value_dtype=None, int? "
    "query_rope_dtype=None, int? key_rope_dtype=None, int? "
    "key_shared_prefix_dtype=None, int? value_shared_prefix_dtype=None, int? "
    "dequant_scale_query_dtype=None, int? dequant_scale_key_dtype=None, int? "
    "dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, "
    "int? out_dtype=None";

template <typename Form, typename... Last>
struct InferScoreV2Form {
  static constexpr auto kSignature = kJoined<kInferScoreV2Start, Form::kEnd>;

  static auto Plan(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor query_rope, Tensor key_rope, Tensor pse, Tensor mask,
                   Value query_lengths, Value key_lengths, Tensor block_table,
                   Tensor query_scale, Tensor key_scale, Tensor key_offset,
                   Tensor value_scale, Tensor value_offset,
                   Tensor key_rope_scale, Tensor output_scale,
                   Tensor output_offset, Tensor weight_scale, Tensor sink,
                   int64_t heads, int64_t key_heads, double scale,
                   int64_t before, int64_t after, Text layout, int64_t mode,
                   int64_t block_size, int64_t query_mode, int64_t key_mode,
                   int64_t value_mode, int64_t inner_precise,
                   bool wants_logsumexp, Value query_dtype, Value key_dtype,
                   Value value_dtype, Value query_rope_dtype,
                   Value key_rope_dtype, Value key_prefix_dtype,
                   Value value_prefix_dtype, Value query_scale_dtype,
                   Value key_scale_dtype, Value value_scale_dtype,
                   Value key_rope_scale_dtype, Value out_dtype, Last... last) {
    RefuseInnerScales(call, query, query_scale || weight_scale,
                      "`dequant_scale_query` and `quant_scale_p`");
    AcceptValues(call, "query_quant_mode", query_mode, {0, 3});
    NotImplementedIf(call, static_cast<bool>(key_rope_scale),
                     "`dequant_scale_key_rope`, which is reserved");
    RefuseInferDtypes(call, query_dtype, key_dtype, value_dtype,
                      query_rope_dtype, key_rope_dtype, key_prefix_dtype,
                      value_prefix_dtype, query_scale_dtype, key_scale_dtype,
                      value_scale_dtype, key_rope_scale_dtype, out_dtype);
    AcceptValues(call, "sparse_mode", mode, {0, 1, 2, 3, 4, kTreeMode});
    return Form::Serve(call,
                       {.query = query,
                        .key = key,
                        .value = value,
                        .layout = InferLayout(call, layout),
                        .heads = {"num_query_heads", heads},
                        .key_heads = key_heads,
                        .scale = scale,
                        .pse = pse,
                        .mask = mask,
                        .mode = mode,
                        .before = before,
                        .after = after,
                        .inner_precise = inner_precise,
                        .query_lengths = {"actual_seq_qlen", query_lengths},
                        .key_lengths = {"actual_seq_kvlen", key_lengths},
                        .block_table = block_table,
                        .block_size = block_size,
                        .query_rope = query_rope,
                        .key_rope = key_rope,
                        .sink = sink,
                        .of_key = {{"dequant_scale_key", key_scale},
                                   {"dequant_offset_key", key_offset},
                                   {"key_quant_mode", key_mode}},
                        .of_value = {{"dequant_scale_value", value_scale},
                                     {"dequant_offset_value", value_offset},
                                     {"value_quant_mode", value_mode}},
                        .of_output = {{"quant_scale_out", output_scale},
                                      {"quant_offset_out", output_offset}},
                        .wants_logsumexp = wants_logsumexp},
                       last...);
  }
};

struct InferScoreV2 : InferScoreV2Form<Returning> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score_v2";
  static constexpr auto kSizes =
      kJoined<kNumQueryHeads, kInferShapes, kOutputAndLse>;
};
struct InferScoreV2Out : InferScoreV2Form<IntoOut, Tensor, List<Tensor>> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score_v2.out";
  static constexpr auto kSizes = "out[0], out[1]";
  static constexpr auto kAliases = "out[0] out[1]";
};
struct InferScoreV2Workspace : InferScoreV2Form<MaxWorkspace> {
  static constexpr auto kOp =
      "npu::_npu_fused_infer_attention_score_v2_get_max_workspace";
  static constexpr auto kSizes = "[0]";
};

struct InferScoreV2Results {
  static constexpr auto kOp =
      "npu::_npu_fused_infer_attention_score_v2_infer_output";
  static constexpr auto kSignature =
      "(Tensor query, Tensor value, *, int? query_dtype=None, int? "
      "value_dtype=None, str input_layout='BSH', Tensor? quant_scale_out=None, "
      "Tensor? block_table=None, int num_query_heads=1, int "
      "num_key_value_heads=0, bool return_softmax_lse=False, Tensor? "
      "query_rope=None, int? out_dtype=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      kJoined<kNumQueryHeads, kInferShapes, kOutputAndLse>;

  static std::array<Tensor, 2> Plan(Call call, Tensor query, Tensor value,
                                    Value query_dtype, Value value_dtype,
                                    Text layout, Tensor output_scale,
                                    Tensor block_table, int64_t heads,
                                    int64_t key_heads, bool wants_logsumexp,
                                    Tensor query_rope, Value out_dtype) {
    RefuseInferDtypes(call, query_dtype, value_dtype, out_dtype);
    AcceptHeads(call, "num_query_heads", heads, "num_key_value_heads",
                key_heads);
    return InferScoreResults::Plan(call, query, value, layout, output_scale,
                                   block_table, heads, key_heads,
                                   wants_logsumexp, query_rope);
  }
};

}  // namespace

CARDLESS_EXPORT(InferScore, InferScoreOut, InferScoreWorkspace,
                InferScoreResults, InferScoreV2, InferScoreV2Out,
                InferScoreV2Workspace, InferScoreV2Results);

}  // namespace cardless
