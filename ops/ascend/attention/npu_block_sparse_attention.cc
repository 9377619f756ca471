// Block-sparse attention, in which a mask says which blocks of keys each block
// of queries attends to.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/attention/inference.h"
#include "ops/ascend/attention/sparse_gradients.h"

namespace cardless {
namespace {

// The arguments that the forward and the backward pass both have.
struct BlockSparseArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Tensor, block_sparse_mask);
  CARDLESS_ARGUMENT(Shape, block_shape);
  CARDLESS_ARGUMENT(Text, q_input_layout);
  CARDLESS_ARGUMENT(Text, kv_input_layout);
  CARDLESS_ARGUMENT(int64_t, num_key_value_heads);
  CARDLESS_ARGUMENT(double, scale_value);
  CARDLESS_ARGUMENT(List<int64_t>, actual_seq_lengths);
  CARDLESS_ARGUMENT(List<int64_t>, actual_seq_lengths_kv);
};

// Unlike in the vendor's other operators, a nonzero element of the mask keeps a
// block, and the lengths are not cumulative, even for the layout TND.
class BlockSparseProblem : public Inference {
 public:
  BlockSparseProblem(Call call, const BlockSparseArguments& in,
                     const Shape& block)
      : layout(kLayouts[AcceptWords(call, "q_input_layout", in.q_input_layout,
                                    kLayouts)]),
        call_(call) {
    AcceptWords(call, "kv_input_layout", in.kv_input_layout,
                {kLayouts[layout.is_packed() ? 0 : 1]});
    call.Check(in.actual_seq_lengths.size() > 0 || !layout.is_packed(),
               "actual_seq_lengths must be specified for the layout TND");
    call.Check(in.actual_seq_lengths_kv.size() > 0 || !layout.is_packed(),
               "actual_seq_lengths_kv must be specified for the layout TND");
    call.Check(in.actual_seq_lengths.size() == in.actual_seq_lengths_kv.size(),
               "`actual_seq_lengths` has ", in.actual_seq_lengths.size(),
               " lengths, but `actual_seq_lengths_kv` has ",
               in.actual_seq_lengths_kv.size());
    AcceptDtypes(call, "query", in.query, kInferenceDtypes);
    AcceptDtypeOf(call, "key", in.key, "query", in.query);
    AcceptDtypeOf(call, "value", in.value, "query", in.query);
    AcceptShape(call, "value", in.value, in.key.sizes());
    inputs.query =
        layout.View(call, "query", in.query, layout.HeadsOf(in.query, 0),
                    in.actual_seq_lengths.size());
    AcceptHeadExtent(call, "the head size of query", inputs.query.size(3));
    const int64_t key_heads =
        AcceptHeads(call, "the heads of query", heads(), "num_key_value_heads",
                    in.num_key_value_heads);
    SetKeys(call, "key", layout.View(call, "key", in.key, key_heads, batch()),
            "value", layout.View(call, "value", in.value, key_heads, batch()));

    call.Check(block.size() >= 2 && block[0] > 0 && block[1] > 0,
               "`block_shape` is ", block, ", but needs two positive sizes");
    options = {.scale = in.scale_value,
               .queries_in_block = std::min(block[0], Band::kEndless),
               .keys_in_block = std::min(block[1], Band::kEndless)};
    const auto count = [](int64_t rows, int64_t size) {
      return (rows + size - 1) / size;
    };
    const Shape blocks = {
        batch(), heads(),
        count(SetLengths(queries, "actual_seq_lengths", in.actual_seq_lengths,
                         inputs.query.size(2)),
              options.queries_in_block),
        count(SetLengths(keys, "actual_seq_lengths_kv",
                         in.actual_seq_lengths_kv, keys.most),
              options.keys_in_block)};
    AcceptDtypes(call, "block_sparse_mask", in.block_sparse_mask,
                 kBools | 1 << kCardlessI8 | 1 << kCardlessU8);
    call.Check(in.block_sparse_mask.rank() == 4 &&
                   in.block_sparse_mask.sizes().First(2) == blocks.First(2) &&
                   in.block_sparse_mask.size(2) >= blocks[2] &&
                   in.block_sparse_mask.size(3) >= blocks[3],
               "`block_sparse_mask` has the shape ",
               in.block_sparse_mask.sizes(), ", but needs ", blocks);
    inputs.blocks = in.block_sparse_mask;
  }

  HeadLayout layout;

 private:
  static constexpr const char* kLayouts[] = {"TND", "BNSD"};

  // Returns the length of the longest sample.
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

  struct Arguments : BlockSparseArguments {
    // cardless always computes the softmax in fp32, as the card does for 0.
    CARDLESS_ARGUMENT(int64_t, inner_precise);
    // For 0 the card leaves the logsumexp unwritten. cardless always writes it.
    CARDLESS_ARGUMENT(std::optional<int64_t>, softmax_lse_flag);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptRange(call, "softmax_lse_flag", in.softmax_lse_flag.value_or(0), 0,
                1);
    AcceptRange(call, "inner_precise", in.inner_precise, 0, 1);
    const BlockSparseProblem problem(call, in, in.block_shape);
    const Tensor output = call.Result(0, in.query.dtype(), in.query.sizes());
    const Tensor logsumexp =
        call.Result(1, kCardlessF32, problem.StatisticSizes(problem.layout));
    problem.Queue(call, problem.layout, output, logsumexp, /*without_keys=*/0);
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

  struct Arguments : BlockSparseArguments {
    CARDLESS_ARGUMENT(Tensor, d_out);
    CARDLESS_ARGUMENT(Tensor, attention_out);
    CARDLESS_ARGUMENT(Tensor, softmax_lse);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    const BlockSparseProblem problem(
        call, in, in.block_shape.size() < 2 ? Shape{128, 128} : in.block_shape);
    AcceptDtypes(call, "softmax_lse", in.softmax_lse, kWideFloats);
    AcceptShape(call, "softmax_lse", in.softmax_lse,
                problem.StatisticSizes(problem.layout));
    return SparseGradients(call, problem, problem.layout, "d_out", in.d_out,
                           in.attention_out, {in.softmax_lse});
  }
};

}  // namespace

CARDLESS_EXPORT(BlockSparseAttention, BlockSparseAttentionBackward);

}  // namespace cardless
