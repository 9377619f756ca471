// Attention to the blocks of keys that each query lists.

#include <array>
#include <cstdint>

#include "ops/ascend/attention/inference.h"
#include "ops/ascend/attention/packed_statistics.h"
#include "ops/ascend/attention/sparse_gradients.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
namespace {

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
  static constexpr auto kSizes =
      "resized(query, -1, value.size(-1)), *[resized(query, -1, 8)] * 2";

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
  static constexpr auto kSizes = "query, key, value";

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
        {saved("softmax_max", maxima), saved("softmax_sum", totals)});
  }
};

}  // namespace

CARDLESS_EXPORT(NsaSelectAttention, NsaSelectAttentionGrad);

}  // namespace cardless
