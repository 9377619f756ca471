// Attention to the blocks of keys that a mask keeps.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/attention/inference.h"
#include "ops/ascend/attention/sparse_gradients.h"

namespace cardless {
namespace {

// Unlike the vendor's other masks, this one keeps where it is nonzero. The
// lengths are no running totals, even for TND.
class BlockSparseProblem : public Inference {
 public:
  BlockSparseProblem(Call call, Tensor query, Tensor key, Tensor value,
                     Tensor mask, const Shape& block, Text layout_name,
                     Text key_layout, int64_t key_heads, double scale,
                     List<int64_t> query_lengths, List<int64_t> key_lengths)
      : layout(kLayouts[AcceptWords(call, "q_input_layout", layout_name,
                                    kLayouts)]),
        call_(call) {
    AcceptWords(call, "kv_input_layout", key_layout,
                {kLayouts[layout.is_packed() ? 0 : 1]});
    call.Check(query_lengths.size() > 0 || !layout.is_packed(),
               "actual_seq_lengths must be specified for the layout TND");
    call.Check(key_lengths.size() > 0 || !layout.is_packed(),
               "actual_seq_lengths_kv must be specified for the layout TND");
    call.Check(query_lengths.size() == key_lengths.size(),
               "`actual_seq_lengths` has ", query_lengths.size(),
               " lengths, but `actual_seq_lengths_kv` has ",
               key_lengths.size());
    AcceptDtypes(call, "query", query, kHalves);
    AcceptDtypeOf(call, "key", key, "query", query);
    AcceptDtypeOf(call, "value", value, "query", query);
    AcceptShape(call, "value", value, key.sizes());
    inputs.query = layout.View(call, "query", query, layout.HeadsOf(query, 0),
                               query_lengths.size());
    AcceptValues(call, "the head size of query", inputs.query.size(3),
                 {64, 128});
    key_heads = AcceptHeads(call, "the heads of query", heads(),
                            "num_key_value_heads", key_heads);
    SetKeys(call, "key", layout.View(call, "key", key, key_heads, batch()),
            "value", layout.View(call, "value", value, key_heads, batch()));

    call.Check(block.size() >= 2 && block[0] > 0 && block[1] > 0 &&
                   block[1] % 128 == 0,
               "`block_shape` is ", block,
               ", but needs two positive sizes, the second a multiple of 128");
    options = {.scale = scale,
               .queries_in_block = std::min(block[0], Band::kEndless),
               .keys_in_block = std::min(block[1], Band::kEndless)};
    const auto count = [](int64_t rows, int64_t size) {
      return (rows + size - 1) / size;
    };
    const Shape blocks = {
        batch(), heads(),
        count(SetLengths(queries, "actual_seq_lengths", query_lengths,
                         inputs.query.size(2)),
              options.queries_in_block),
        count(SetLengths(keys, "actual_seq_lengths_kv", key_lengths, keys.most),
              options.keys_in_block)};
    AcceptDtypes(call, "block_sparse_mask", mask,
                 kBools | 1 << kCardlessI8 | 1 << kCardlessU8);
    call.Check(mask.rank() == 4 && mask.sizes().First(2) == blocks.First(2) &&
                   mask.size(2) >= blocks[2] && mask.size(3) >= blocks[3],
               "`block_sparse_mask` has the shape ", mask.sizes(),
               ", but needs ", blocks);
    inputs.blocks = mask;
  }

  HeadLayout layout;

 private:
  static constexpr const char* kLayouts[] = {"TND", "BNSD"};

  // Gives the longest.
  int64_t SetLengths(Lengths& lengths, const char* name, List<int64_t> list,
                     int64_t most) const {
    lengths = {Upload(call_, list),
               layout.is_packed() ? Lengths::kPacked : Lengths::kPadded, most};
    AcceptLengths(call_, name, list, lengths.kind, batch(), most);
    int64_t longest = list.size() == 0 ? most : 0;
    for (int i = 0; i < list.size() && i < batch(); ++i)
      longest = std::max(longest, list[i]);
    return longest;
  }

  Call call_;
};

struct BlockSparseAttention {
  static constexpr auto kOp = "npu::npu_block_sparse_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor block_sparse_mask, "
      "int[] block_shape, *, str q_input_layout='TND', str "
      "kv_input_layout='TND', int num_key_value_heads=1, float "
      "scale_value=0.0, int inner_precise=1, int[]? actual_seq_lengths=None, "
      "int[]? actual_seq_lengths_kv=None, int? softmax_lse_flag=0) -> (Tensor, "
      "Tensor)";
  static constexpr auto kBackward =
      "query, key, value: npu_block_sparse_attention_backward(grad, query, "
      "key, value, result0, result1, block_sparse_mask, block_shape, "
      "actual_seq_lengths, actual_seq_lengths_kv, q_input_layout, "
      "kv_input_layout, num_key_value_heads, scale_value)";
  static constexpr auto kSizes = "query, resized(query, -1, 1)";

  // Without the flag the card leaves the logsumexp unwritten, which saves it
  // time.
  static std::array<Tensor, 2> Plan(
      Call call, Tensor query, Tensor key, Tensor value, Tensor mask,
      const Shape& block, Text layout, Text key_layout, int64_t key_heads,
      double scale, int64_t inner_precise, List<int64_t> query_lengths,
      List<int64_t> key_lengths, std::optional<int64_t> lse_flag) {
    AcceptRange(call, "softmax_lse_flag", lse_flag.value_or(0), 0, 1);
    AcceptRange(call, "inner_precise", inner_precise, 0, 1);
    call.Check(inner_precise == 0 || query.dtype() != kCardlessBF16,
               "`inner_precise` is 1, but bfloat16 needs 0");
    const BlockSparseProblem problem(call, query, key, value, mask, block,
                                     layout, key_layout, key_heads, scale,
                                     query_lengths, key_lengths);
    const Tensor output = call.Result(0, query.dtype(), query.sizes());
    const Tensor logsumexp =
        call.Result(1, kCardlessF32, problem.StatisticSizes(problem.layout));
    problem.Queue(call, problem.layout, output, logsumexp, /*blind=*/0);
    return {output, logsumexp};
  }
};

struct BlockSparseAttentionBackward {
  static constexpr auto kOp = "npu::npu_block_sparse_attention_backward";
  static constexpr auto kSignature =
      "(Tensor d_out, Tensor query, Tensor key, Tensor value, Tensor "
      "attention_out, Tensor softmax_lse, Tensor block_sparse_mask, int[]? "
      "block_shape, int[]? actual_seq_lengths, int[]? actual_seq_lengths_kv, "
      "str q_input_layout, str kv_input_layout, int num_key_value_heads, float "
      "scale_value) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "query, key, value";

  static std::array<Tensor, 3> Plan(
      Call call, Tensor grad, Tensor query, Tensor key, Tensor value,
      Tensor output, Tensor logsumexp, Tensor mask, const Shape& block,
      List<int64_t> query_lengths, List<int64_t> key_lengths, Text layout,
      Text key_layout, int64_t key_heads, double scale) {
    const BlockSparseProblem problem(call, query, key, value, mask,
                                     block.size() < 2 ? Shape{128, 128} : block,
                                     layout, key_layout, key_heads, scale,
                                     query_lengths, key_lengths);
    AcceptDtypes(call, "softmax_lse", logsumexp, kWideFloats);
    AcceptShape(call, "softmax_lse", logsumexp,
                problem.StatisticSizes(problem.layout));
    return SparseGradients(call, problem, problem.layout, "d_out", grad, output,
                           {logsumexp});
  }
};

}  // namespace

CARDLESS_EXPORT(BlockSparseAttention, BlockSparseAttentionBackward);

}  // namespace cardless
