// The two forerunners of npu_fused_infer_attention_score.

#include <cstdint>

#include "ops/ascend/attention/infer_attention.h"
#include "ops/ascend/attention/joined.h"

namespace cardless {
namespace {

constexpr char kOutput[] = "output";

struct PromptFlashAttention {
  static constexpr auto kOp = "npu::npu_prompt_flash_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, *, Tensor? padding_mask=None, "
      "Tensor? atten_mask=None, Tensor? pse_shift=None, int[]? "
      "actual_seq_lengths=None, Tensor? deq_scale1=None, Tensor? "
      "quant_scale1=None, Tensor? deq_scale2=None, Tensor? quant_scale2=None, "
      "Tensor? quant_offset2=None, int num_heads=1, float scale_value=1.0, int "
      "pre_tokens=2147483647, int next_tokens=0, str input_layout='BSH', int "
      "num_key_value_heads=0, int[]? actual_seq_lengths_kv=None, int "
      "sparse_mode=0) -> Tensor";
  static constexpr auto kSizes = kJoined<kNumHeads, kInferShapes, kOutput>;

  static Tensor Plan(Call call, Tensor query, Tensor key, Tensor value,
                     Tensor padding_mask, Tensor mask, Tensor pse,
                     Value query_lengths, Tensor deq_scale1,
                     Tensor quant_scale1, Tensor deq_scale2,
                     Tensor output_scale, Tensor output_offset, int64_t heads,
                     double scale, int64_t before, int64_t after, Text layout,
                     int64_t key_heads, Value key_lengths, int64_t mode) {
    static constexpr const char* kLayouts[] = {"BSH", "BSND", "BNSD",
                                               "BNSD_BSND", "TND"};
    constexpr int64_t kPrecise = 10;  // Added to a mode.
    call.Check(!padding_mask, "`padding_mask` is reserved, and has to be None");
    RefuseInnerScales(call, query, deq_scale1 || quant_scale1 || deq_scale2,
                      "`deq_scale1`, `quant_scale1` and `deq_scale2`");
    AcceptValues(call, "sparse_mode", mode,
                 {0, 1, 2, 3, 4, 10, 11, 12, 13, 14});
    AcceptDtypeOf(call, "key", key, "query", query);
    if (layout != "TND") AcceptShape(call, "value", value, key.sizes());
    const InferArguments arguments = {
        .query = query,
        .key = key,
        .value = value,
        .layout = kLayouts[AcceptWords(call, "input_layout", layout, kLayouts)],
        .heads = {"num_heads", heads},
        .key_heads = key_heads,
        .scale = scale,
        .pse = pse,
        .mask = mask,
        .mode = mode % kPrecise,
        .before = before,
        .after = after,
        .inner_precise = mode >= kPrecise ? 0 : 1,
        .query_lengths = {"actual_seq_lengths", query_lengths},
        .key_lengths = {"actual_seq_lengths_kv", key_lengths},
        .of_output = {{"quant_scale2", output_scale},
                      {"quant_offset2", output_offset}},
        .may_decode = false};
    return InferProblem(call, arguments).Queue()[0];
  }
};

struct IncreFlashAttention {
  static constexpr auto kOp = "npu::npu_incre_flash_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, *, Tensor? padding_mask=None, "
      "Tensor? atten_mask=None, Tensor? pse_shift=None, SymInt[]? "
      "actual_seq_lengths=None, Tensor? antiquant_scale=None, Tensor? "
      "antiquant_offset=None, Tensor? block_table=None, Tensor? "
      "dequant_scale1=None, Tensor? quant_scale1=None, Tensor? "
      "dequant_scale2=None, Tensor? quant_scale2=None, Tensor? "
      "quant_offset2=None, Tensor? kv_padding_size=None, int num_heads=1, "
      "float scale_value=1.0, str input_layout='BSH', int "
      "num_key_value_heads=0, int block_size=0, int inner_precise=1) -> Tensor";
  static constexpr auto kSizes = kJoined<kNumHeads, kInferShapes, kOutput>;

  static Tensor Plan(Call call, Tensor query, Tensor key, Tensor value,
                     Tensor padding_mask, Tensor mask, Tensor pse,
                     Value key_lengths, Tensor cache_scale, Tensor cache_offset,
                     Tensor block_table, Tensor dequant_scale1,
                     Tensor quant_scale1, Tensor dequant_scale2,
                     Tensor output_scale, Tensor output_offset,
                     Tensor key_padding, int64_t heads, double scale,
                     Text layout, int64_t key_heads, int64_t block_size,
                     int64_t inner_precise) {
    static constexpr const char* kLayouts[] = {"BSH", "BSND", "BNSD"};
    call.Check(!padding_mask, "`padding_mask` is reserved, and has to be None");
    RefuseInnerScales(call, query,
                      dequant_scale1 || quant_scale1 || dequant_scale2);
    AcceptShape(call, "value", value, key.sizes());
    if (key.dtype() == kCardlessI8)
      Require(call, "antiquant_scale", cache_scale,
              "for keys and values of int8");
    const InferArguments arguments = {
        .query = query,
        .key = key,
        .value = value,
        .layout = kLayouts[AcceptWords(call, "input_layout", layout, kLayouts)],
        .heads = {"num_heads", heads},
        .key_heads = key_heads,
        .scale = scale,
        .pse = pse,
        .mask = mask,
        .inner_precise = inner_precise,
        .key_lengths = {"actual_seq_lengths", key_lengths},
        .block_table = block_table,
        .block_size = block_size,
        .key_padding = key_padding,
        .of_both = {{"antiquant_scale", cache_scale},
                    {"antiquant_offset", cache_offset}},
        .of_output = {{"quant_scale2", output_scale},
                      {"quant_offset2", output_offset}}};
    const InferProblem problem(call, arguments);
    call.Check(query.size(layout == "BNSD" ? 2 : 1) == 1,
               "`query` has the shape ", query.sizes(),
               ", but needs a sequence of 1");
    return problem.Queue()[0];
  }
};

}  // namespace

CARDLESS_EXPORT(PromptFlashAttention, IncreFlashAttention);

}  // namespace cardless
