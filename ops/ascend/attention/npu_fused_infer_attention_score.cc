// Both versions of npu_fused_infer_attention_score, with the helper operators
// that graph capture uses to allocate their workspace and results.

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

constexpr char kNumQueryHeads[] = "heads = num_query_heads";
constexpr char kOutputAndLse[] = "output, lse";

// Each version has the following three variants. `kEnd` is the end of the
// variant's signature, and `Arguments` adds its arguments to the version's.
// cardless needs no workspace, so it asks for an empty one and never uses it.
struct Returning {
  static constexpr char kEnd[] = ") -> (Tensor, Tensor)";
  template <typename Base>
  using Arguments = Base;

  static std::array<Tensor, 2> Serve(Call call, const InferArguments& /*in*/,
                                     const InferInputs& inputs) {
    return InferProblem(call, inputs).Queue();
  }
};

struct IntoOut {
  static constexpr char kEnd[] =
      ", Tensor? workspace=None, Tensor(a!)[] out) -> (Tensor, Tensor)";
  template <typename Base>
  struct Arguments : Base {
    CARDLESS_ARGUMENT(Tensor, workspace);
    CARDLESS_ARGUMENT(List<Tensor>, out);
  };

  static std::array<Tensor, 2> Serve(Call call, const auto& in,
                                     const InferInputs& inputs) {
    const List<Tensor>& out = in.out;
    call.Check(out.size() == 2 && out[0] && out[1],
               "`out` has to be two tensors: [attention_out, softmax_lse]");
    const std::array results = InferProblem(call, inputs).Queue();
    const auto write = [&](const char* name, int i) {
      AcceptDtypes(call, name, out[i], 1 << results[i].dtype());
      AcceptShape(call, name, out[i], results[i].sizes());
      call.Copy(out[i], results[i]);
    };
    write("attention_out", 0);
    if (inputs.wants_logsumexp) write("softmax_lse", 1);
    return {out[0], out[1]};
  }
};

struct MaxWorkspace {
  static constexpr char kEnd[] = ") -> Tensor";
  template <typename Base>
  using Arguments = Base;

  static Tensor Serve(Call call, const InferArguments& in,
                      const InferInputs& inputs) {
    const InferProblem checked(call, inputs);
    return call.Result(0, in.query.dtype(), {0});
  }
};

// The arguments that both versions have.
struct InferScoreArguments : InferArguments {
  CARDLESS_ARGUMENT(Tensor, block_table);
  CARDLESS_ARGUMENT(Tensor, query_rope);
  CARDLESS_ARGUMENT(Tensor, key_rope);
  CARDLESS_ARGUMENT(int64_t, pre_tokens);
  CARDLESS_ARGUMENT(int64_t, next_tokens);
  CARDLESS_ARGUMENT(int64_t, sparse_mode);
  CARDLESS_ARGUMENT(int64_t, inner_precise);
  CARDLESS_ARGUMENT(int64_t, block_size);

  // Returns the inputs that these arguments determine.
  InferInputs CommonInputs(Call call) const {
    return {.query = query,
            .key = key,
            .value = value,
            .layout = InferLayout(call, input_layout),
            .key_heads = num_key_value_heads,
            .pse = pse_shift,
            .mask = atten_mask,
            .mode = sparse_mode,
            .before = pre_tokens,
            .after = next_tokens,
            .inner_precise = inner_precise,
            .block_table = block_table,
            .block_size = block_size,
            .query_rope = query_rope,
            .key_rope = key_rope};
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

struct InferScoreV1Arguments : InferScoreArguments {
  CARDLESS_ARGUMENT(Value, actual_seq_lengths);
  CARDLESS_ARGUMENT(Value, actual_seq_lengths_kv);
  CARDLESS_ARGUMENT(Tensor, dequant_scale1);
  CARDLESS_ARGUMENT(Tensor, quant_scale1);
  CARDLESS_ARGUMENT(Tensor, dequant_scale2);
  CARDLESS_ARGUMENT(Tensor, quant_scale2);
  CARDLESS_ARGUMENT(Tensor, quant_offset2);
  CARDLESS_ARGUMENT(Tensor, antiquant_scale);
  CARDLESS_ARGUMENT(Tensor, antiquant_offset);
  CARDLESS_ARGUMENT(Tensor, key_antiquant_scale);
  CARDLESS_ARGUMENT(Tensor, key_antiquant_offset);
  CARDLESS_ARGUMENT(Tensor, value_antiquant_scale);
  CARDLESS_ARGUMENT(Tensor, value_antiquant_offset);
  CARDLESS_ARGUMENT(Tensor, query_padding_size);
  CARDLESS_ARGUMENT(Tensor, kv_padding_size);
  CARDLESS_ARGUMENT(Tensor, key_shared_prefix);
  CARDLESS_ARGUMENT(Tensor, value_shared_prefix);
  CARDLESS_ARGUMENT(Value, actual_shared_prefix_len);
  CARDLESS_ARGUMENT(Tensor, key_rope_antiquant_scale);
  CARDLESS_ARGUMENT(int64_t, num_heads);
  CARDLESS_ARGUMENT(double, scale);
  CARDLESS_ARGUMENT(int64_t, antiquant_mode);
  CARDLESS_ARGUMENT(int64_t, key_antiquant_mode);
  CARDLESS_ARGUMENT(int64_t, value_antiquant_mode);
  CARDLESS_ARGUMENT(bool, softmax_lse_flag);
};

template <typename Variant>
struct InferScoreVariant {
  static constexpr auto kSignature = kJoined<kInferScoreStart, Variant::kEnd>;
  using Arguments = typename Variant::template Arguments<InferScoreV1Arguments>;

  static auto Plan(Call call, const Arguments& in) {
    RefuseInnerScales(
        call, in.query,
        in.dequant_scale1 || in.quant_scale1 || in.dequant_scale2);
    NotImplementedIf(call, static_cast<bool>(in.key_rope_antiquant_scale),
                     "`key_rope_antiquant_scale`, which is reserved");
    AcceptRange(call, "sparse_mode", in.sparse_mode, kMaskInBand, kBandFromEnd);
    InferInputs inputs = in.CommonInputs(call);
    inputs.heads = {"num_heads", in.num_heads};
    inputs.scale = in.scale;
    inputs.query_lengths = {"actual_seq_lengths", in.actual_seq_lengths};
    inputs.key_lengths = {"actual_seq_lengths_kv", in.actual_seq_lengths_kv};
    inputs.query_padding = in.query_padding_size;
    inputs.key_padding = in.kv_padding_size;
    inputs.key_prefix = in.key_shared_prefix;
    inputs.value_prefix = in.value_shared_prefix;
    inputs.prefix_length = in.actual_shared_prefix_len;
    inputs.of_both = {{"antiquant_scale", in.antiquant_scale},
                      {"antiquant_offset", in.antiquant_offset},
                      {"antiquant_mode", in.antiquant_mode}};
    inputs.of_key = {{"key_antiquant_scale", in.key_antiquant_scale},
                     {"key_antiquant_offset", in.key_antiquant_offset},
                     {"key_antiquant_mode", in.key_antiquant_mode}};
    inputs.of_value = {{"value_antiquant_scale", in.value_antiquant_scale},
                       {"value_antiquant_offset", in.value_antiquant_offset},
                       {"value_antiquant_mode", in.value_antiquant_mode}};
    inputs.of_output = {{"quant_scale2", in.quant_scale2},
                        {"quant_offset2", in.quant_offset2}};
    inputs.wants_logsumexp = in.softmax_lse_flag;
    return Variant::Serve(call, in, inputs);
  }
};

struct InferScore : InferScoreVariant<Returning> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score";
  static constexpr auto kSizes =
      kJoined<kNumHeads, kInferShapes, kOutputAndLse>;
};
struct InferScoreOut : InferScoreVariant<IntoOut> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score.out";
  static constexpr auto kSizes = "out[0], out[1]";
  static constexpr auto kAliases = "out[0] out[1]";
};
struct InferScoreWorkspace : InferScoreVariant<MaxWorkspace> {
  static constexpr auto kOp =
      "npu::_npu_fused_infer_attention_score_get_max_workspace";
  static constexpr auto kSizes = "[0]";
};

// The arguments that both versions of `_infer_output` have.
struct InferOutputArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Text, input_layout);
  CARDLESS_ARGUMENT(Tensor, block_table);
  CARDLESS_ARGUMENT(int64_t, num_key_value_heads);
  // This affects the results only for an int8 query, which is refused.
  CARDLESS_ARGUMENT(Tensor, query_rope);
};

std::array<Tensor, 2> AllocateResults(Call call, const InferOutputArguments& in,
                                      Named<int64_t> heads, Tensor output_scale,
                                      bool wants_logsumexp) {
  RefuseInnerScales(call, in.query, /*are_given=*/false);
  return InferOperands(call, {.query = in.query,
                              .value = in.value,
                              .layout = InferLayout(call, in.input_layout),
                              .heads = heads,
                              .key_heads = in.num_key_value_heads,
                              .block_table = in.block_table,
                              .of_output = {{.value = output_scale}},
                              .wants_logsumexp = wants_logsumexp})
      .Results();
}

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

  struct Arguments : InferOutputArguments {
    CARDLESS_ARGUMENT(Tensor, quant_scale2);
    CARDLESS_ARGUMENT(int64_t, num_heads);
    CARDLESS_ARGUMENT(bool, softmax_lse_flag);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    return AllocateResults(call, in, {"num_heads", in.num_heads},
                           in.quant_scale2, in.softmax_lse_flag);
  }
};

// These arguments name dtypes that PyTorch lacks, such as hifloat8.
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

struct InferScoreV2Arguments : InferScoreArguments {
  CARDLESS_ARGUMENT(Value, actual_seq_qlen);
  CARDLESS_ARGUMENT(Value, actual_seq_kvlen);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_query);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_key);
  CARDLESS_ARGUMENT(Tensor, dequant_offset_key);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_value);
  CARDLESS_ARGUMENT(Tensor, dequant_offset_value);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_key_rope);
  CARDLESS_ARGUMENT(Tensor, quant_scale_out);
  CARDLESS_ARGUMENT(Tensor, quant_offset_out);
  CARDLESS_ARGUMENT(Tensor, quant_scale_p);
  CARDLESS_ARGUMENT(Tensor, learnable_sink);
  CARDLESS_ARGUMENT(int64_t, num_query_heads);
  CARDLESS_ARGUMENT(double, softmax_scale);
  CARDLESS_ARGUMENT(int64_t, query_quant_mode);
  CARDLESS_ARGUMENT(int64_t, key_quant_mode);
  CARDLESS_ARGUMENT(int64_t, value_quant_mode);
  CARDLESS_ARGUMENT(bool, return_softmax_lse);
  CARDLESS_ARGUMENT(Value, query_dtype);
  CARDLESS_ARGUMENT(Value, key_dtype);
  CARDLESS_ARGUMENT(Value, value_dtype);
  CARDLESS_ARGUMENT(Value, query_rope_dtype);
  CARDLESS_ARGUMENT(Value, key_rope_dtype);
  CARDLESS_ARGUMENT(Value, key_shared_prefix_dtype);
  CARDLESS_ARGUMENT(Value, value_shared_prefix_dtype);
  CARDLESS_ARGUMENT(Value, dequant_scale_query_dtype);
  CARDLESS_ARGUMENT(Value, dequant_scale_key_dtype);
  CARDLESS_ARGUMENT(Value, dequant_scale_value_dtype);
  CARDLESS_ARGUMENT(Value, dequant_scale_key_rope_dtype);
  CARDLESS_ARGUMENT(Value, out_dtype);
};

template <typename Variant>
struct InferScoreV2Variant {
  static constexpr auto kSignature = kJoined<kInferScoreV2Start, Variant::kEnd>;
  using Arguments = typename Variant::template Arguments<InferScoreV2Arguments>;

  static auto Plan(Call call, const Arguments& in) {
    RefuseInnerScales(call, in.query,
                      in.dequant_scale_query || in.quant_scale_p,
                      "`dequant_scale_query` and `quant_scale_p`");
    AcceptValues(call, "query_quant_mode", in.query_quant_mode, {0, 3});
    NotImplementedIf(call, static_cast<bool>(in.dequant_scale_key_rope),
                     "`dequant_scale_key_rope`, which is reserved");
    RefuseInferDtypes(call, in.query_dtype, in.key_dtype, in.value_dtype,
                      in.query_rope_dtype, in.key_rope_dtype,
                      in.key_shared_prefix_dtype, in.value_shared_prefix_dtype,
                      in.dequant_scale_query_dtype, in.dequant_scale_key_dtype,
                      in.dequant_scale_value_dtype,
                      in.dequant_scale_key_rope_dtype, in.out_dtype);
    AcceptValues(call, "sparse_mode", in.sparse_mode,
                 {0, 1, 2, 3, 4, kTreeMode});
    InferInputs inputs = in.CommonInputs(call);
    inputs.heads = {"num_query_heads", in.num_query_heads};
    inputs.scale = in.softmax_scale;
    inputs.query_lengths = {"actual_seq_qlen", in.actual_seq_qlen};
    inputs.key_lengths = {"actual_seq_kvlen", in.actual_seq_kvlen};
    inputs.sink = in.learnable_sink;
    inputs.of_key = {{"dequant_scale_key", in.dequant_scale_key},
                     {"dequant_offset_key", in.dequant_offset_key},
                     {"key_quant_mode", in.key_quant_mode}};
    inputs.of_value = {{"dequant_scale_value", in.dequant_scale_value},
                       {"dequant_offset_value", in.dequant_offset_value},
                       {"value_quant_mode", in.value_quant_mode}};
    inputs.of_output = {{"quant_scale_out", in.quant_scale_out},
                        {"quant_offset_out", in.quant_offset_out}};
    inputs.wants_logsumexp = in.return_softmax_lse;
    return Variant::Serve(call, in, inputs);
  }
};

struct InferScoreV2 : InferScoreV2Variant<Returning> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score_v2";
  static constexpr auto kSizes =
      kJoined<kNumQueryHeads, kInferShapes, kOutputAndLse>;
};
struct InferScoreV2Out : InferScoreV2Variant<IntoOut> {
  static constexpr auto kOp = "npu::npu_fused_infer_attention_score_v2.out";
  static constexpr auto kSizes = "out[0], out[1]";
  static constexpr auto kAliases = "out[0] out[1]";
};
struct InferScoreV2Workspace : InferScoreV2Variant<MaxWorkspace> {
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

  struct Arguments : InferOutputArguments {
    CARDLESS_ARGUMENT(Value, query_dtype);
    CARDLESS_ARGUMENT(Value, value_dtype);
    CARDLESS_ARGUMENT(Value, out_dtype);
    CARDLESS_ARGUMENT(Tensor, quant_scale_out);
    CARDLESS_ARGUMENT(int64_t, num_query_heads);
    CARDLESS_ARGUMENT(bool, return_softmax_lse);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    RefuseInferDtypes(call, in.query_dtype, in.value_dtype, in.out_dtype);
    return AllocateResults(call, in, {"num_query_heads", in.num_query_heads},
                           in.quant_scale_out, in.return_softmax_lse);
  }
};

}  // namespace

CARDLESS_EXPORT(InferScore, InferScoreOut, InferScoreWorkspace,
                InferScoreResults, InferScoreV2, InferScoreV2Out,
                InferScoreV2Workspace, InferScoreV2Results);

}  // namespace cardless
