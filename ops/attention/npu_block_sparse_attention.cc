// Attention to some blocks of the keys, by a mask or by a list for each query.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ops/attention/backward.h"
#include "ops/attention/inference.h"
#include "ops/attention/packed_statistics.h"
#include "ops/common/index_dtypes.h"

namespace cardless {
namespace {

// Of query, key and value, from what the forward pass gave. `layout` is theirs.
std::array<Tensor, 3> SparseGradients(Call call, const Inference& problem,
                                      HeadLayout layout, const char* grad_name,
                                      Tensor grad, Tensor output,
                                      Tensor logsumexp) {
  AttentionInputs<Tensor> in = problem.inputs;
  const auto by_head = [&](Tensor tensor, Tensor like) {
    return layout.View(call, "a result", tensor, like.size(1), problem.batch());
  };
  const auto saved = [&](const char* name, Tensor tensor) {
    AcceptDtypeOf(call, name, tensor, "query", in.query);
    AcceptShape(call, name, tensor, problem.OutputSizes(layout));
    return by_head(tensor, in.query);
  };
  const auto zeros = [&](Tensor like) {
    return Fill<kFloats>(
        call, call.Temporary(like.dtype(), layout.Sizes(like.sizes())), 0);
  };
  const std::array results = {zeros(in.query), zeros(in.key), zeros(in.value)};
  in.samples = problem.Table(call);
  AttendBackward<1 << kCardlessF32>(
      call, problem.options, in,
      {.output = saved("attention_out", output),
       .logsumexp = by_head(call.Cast(logsumexp, kCardlessF32), in.query),
       .of_output = saved(grad_name, grad),
       .of_query = by_head(results[0], in.query),
       .of_key = by_head(results[1], in.key),
       .of_value = by_head(results[2], in.value)});
  return results;
}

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
                           logsumexp);
  }
};

// An index may be of the block after a sample's last, which is empty.
void AcceptSelection(Call call, const Inference& problem) {
  const auto kernel = [size = problem.options.keys_in_block](
                          Run run, View<const int32_t> selected,
                          View<const Sample> samples) {
    for (int64_t i = 0; i < samples.size(0); ++i) {
      const Sample& sample = samples.data()[i];
      for (int64_t row = 0; row < sample.queries.count * selected.size(1);
           ++row) {
        const Row<const int32_t> blocks =
            selected.row(sample.queries.first * selected.size(1) + row);
        for (int64_t j = 0; j < selected.size(2); ++j) {
          if (blocks[j] >= 0 && blocks[j] <= sample.keys.count / size) continue;
          return run.Fail(kCardlessRuntimeError, "`topk_indices` has ",
                          blocks[j], " for sample ", i, ", but only 0 to ",
                          sample.keys.count / size, " are accepted");
        }
      }
    }
  };
  Launch(call, kernel, Reads(problem.inputs.selected.Arrange({2, 1, 3})),
         Reads(problem.Table(call)));
}

Inference SelectProblem(Call call, Tensor query, Tensor key, Tensor value,
                        Tensor indices, double scale, int64_t heads,
                        int64_t block_size, int64_t block_count, Tensor mask,
                        List<int64_t> query_totals, List<int64_t> key_totals) {
  const HeadLayout layout("TND");
  call.Check(!mask, "`atten_mask` is reserved, and has to be None");
  AcceptValues(call, "select_block_size", block_size, {64});
  AcceptValues(call, "select_block_count", block_count, {16});
  const int64_t samples = query_totals.size();
  call.Check(samples > 0 && key_totals.size() == samples,
             "`actual_seq_qlen` and `actual_seq_kvlen` each need a total for "
             "every sample");
  AcceptDtypes(call, "query", query, kHalves);
  AcceptDtypeOf(call, "key", key, "query", query);
  AcceptDtypeOf(call, "value", value, "query", query);
  const int64_t key_heads = AcceptHeads(
      call, "head_num", heads, "the heads of key", layout.HeadsOf(key, 0));

  Inference problem = {
      .options = {.scale = scale, .keys_in_block = block_size}};
  problem.inputs.query = layout.View(call, "query", query, heads, samples);
  problem.SetKeys(call, "key",
                  layout.View(call, "key", key, key_heads, samples), "value",
                  layout.View(call, "value", value, key_heads, samples));
  AcceptRange(call, "the head size of query", query.size(2), 1, 192);
  AcceptRange(call, "the head size of value", value.size(2), 1, query.size(2));
  AcceptLengths(call, "actual_seq_qlen", query_totals, Lengths::kTotals,
                samples, query.size(0));
  AcceptLengths(call, "actual_seq_kvlen", key_totals, Lengths::kTotals, samples,
                key.size(0));
  problem.queries = {Upload(call, query_totals), Lengths::kTotals};
  problem.keys = {Upload(call, key_totals), Lengths::kTotals};
  AcceptDtypes(call, "topk_indices", indices, kIntIndex);
  AcceptShape(call, "topk_indices", indices,
              {query.size(0), key_heads, block_count});
  problem.inputs.selected =
      layout.View(call, "topk_indices", indices, key_heads, samples);
  AcceptSelection(call, problem);
  return problem;
}

struct NsaSelectAttention {
  static constexpr auto kOp = "npu::npu_nsa_select_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor topk_indices, float "
      "scale_value, int head_num, int select_block_size, int "
      "select_block_count, *, Tensor? atten_mask=None, int[]? "
      "actual_seq_qlen=None, int[]? actual_seq_kvlen=None) -> (Tensor, Tensor, "
      "Tensor)";
  static constexpr auto kBackward =
      "query, key, value: npu_nsa_select_attention_grad(grad, query, key, "
      "value, result0, result1, result2, topk_indices, scale_value, head_num, "
      "select_block_size, select_block_count, atten_mask, actual_seq_qlen, "
      "actual_seq_kvlen)";

  static std::array<Tensor, 3> Plan(Call call, Tensor query, Tensor key,
                                    Tensor value, Tensor indices, double scale,
                                    int64_t heads, int64_t block_size,
                                    int64_t block_count, Tensor mask,
                                    List<int64_t> query_totals,
                                    List<int64_t> key_totals) {
    const Inference problem =
        SelectProblem(call, query, key, value, indices, scale, heads,
                      block_size, block_count, mask, query_totals, key_totals);
    const Shape sizes = {query.size(0), heads, kStatisticCopies};
    const std::array results = {
        call.Result(0, query.dtype(), sizes.First(2) + Shape{value.size(2)}),
        call.Result(1, kCardlessF32, sizes),
        call.Result(2, kCardlessF32, sizes)};
    problem.Queue(call, HeadLayout("TND"), results[0],
                  {results[1], results[2]});
    return results;
  }
};

struct NsaSelectAttentionGrad {
  static constexpr auto kOp = "npu::npu_nsa_select_attention_grad";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor query, Tensor key, Tensor value, Tensor "
      "attention_out, Tensor softmax_max, Tensor softmax_sum, Tensor "
      "topk_indices, float scale_value, int head_num, int select_block_size, "
      "int select_block_count, *, Tensor? atten_mask=None, int[]? "
      "actual_seq_qlen=None, int[]? actual_seq_kvlen=None) -> (Tensor, Tensor, "
      "Tensor)";

  static std::array<Tensor, 3> Plan(Call call, Tensor grad, Tensor query,
                                    Tensor key, Tensor value, Tensor output,
                                    Tensor maxima, Tensor totals,
                                    Tensor indices, double scale, int64_t heads,
                                    int64_t block_size, int64_t block_count,
                                    Tensor mask, List<int64_t> query_totals,
                                    List<int64_t> key_totals) {
    const Inference problem =
        SelectProblem(call, query, key, value, indices, scale, heads,
                      block_size, block_count, mask, query_totals, key_totals);
    const auto saved = [&](const char* name, Tensor statistic) {
      AcceptDtypes(call, name, statistic, kWideFloats);
      AcceptShape(call, name, statistic,
                  {query.size(0), heads, kStatisticCopies});
      return statistic.Narrow(2, 0, 1);
    };
    return SparseGradients(
        call, problem, HeadLayout("TND"), "grad", grad, output,
        Map<LogSumExp>(call, {saved("softmax_max", maxima),
                              saved("softmax_sum", totals), 0}));
  }
};

}  // namespace

CARDLESS_EXPORT(BlockSparseAttention, BlockSparseAttentionBackward,
                NsaSelectAttention, NsaSelectAttentionGrad);

}  // namespace cardless
