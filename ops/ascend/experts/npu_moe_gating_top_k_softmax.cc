// Softmax gating, which returns the weights and the numbers of the best k
// experts for each token.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

Tensor SoftmaxOfRows(Call call, Tensor logits) {
  return Invoke(call, "aten::_softmax",
                call.Cast(logits, LaneType(logits.dtype())), -1, false);
}

void AcceptGate(Call call, Tensor x, Tensor finished, int64_t k) {
  AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
  AcceptDtypes(call, "x", x, kFloats);
  AcceptRange(call, "k", k, 0, x.size(-1));
  AcceptDtypes(call, "finished", finished, kBools);
  AcceptShape(call, "finished", finished, x.sizes().First(x.rank() - 1));
}

// Returns the results that both versions share: the weights and the experts. A
// finished token keeps its weights, but gets the number of experts as its
// expert.
std::array<Tensor, 2> GateResults(Call call, Tensor x, Tensor finished,
                                  Tensor weights, Tensor experts) {
  if (finished) {
    experts = Invoke(call, "aten::masked_fill.Scalar", experts,
                     finished.Unsqueeze(finished.rank()), x.size(-1));
  }
  return {call.Copy(call.Result(0, x.dtype(), weights.sizes()), weights),
          Int32Result(call, 1, experts)};
}

// Numbers the elements in column-major order.
void NumberByColumns(View<int32_t> numbers) {
  for (int64_t row = 0, rows = numbers.rows(); row < rows; ++row) {
    for (int64_t j = 0; j < numbers.size(-1); ++j)
      numbers.row(row)[j] = static_cast<int32_t>(j * rows + row);
  }
}

struct GatingTopKSoftmax {
  static constexpr auto kOp = "npu::npu_moe_gating_top_k_softmax";
  static constexpr auto kSignature =
      "(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "resized(x, -1, k)";

  static std::array<Tensor, 3> Plan(Call call, Tensor x, Tensor finished,
                                    int64_t k) {
    AcceptGate(call, x, finished, k);
    const auto [best, chosen] =
        Invoke<2>(call, "aten::topk", SoftmaxOfRows(call, x), k);
    const auto [weights, experts] =
        GateResults(call, x, finished, best, chosen);
    const Tensor row_idx = call.Result(2, kCardlessI32, experts.sizes());
    const auto kernel = [](Run, View<int32_t> out) { NumberByColumns(out); };
    if (row_idx.numel() > 0) Launch(call, kernel, Writes(row_idx));
    return {weights, experts, row_idx};
  }
};

struct GatingTopKSoftmaxV2 {
  static constexpr auto kOp = "npu::npu_moe_gating_top_k_softmax_v2";
  static constexpr auto kSignature =
      "(Tensor x, *, int k=1, Tensor? finished=None, int? renorm=0, "
      "bool? output_softmax=False) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "resized(x, -1, k), resized(x, -1, k), x";

  static std::array<Tensor, 3> Plan(Call call, Tensor x, int64_t k,
                                    Tensor finished,
                                    std::optional<int64_t> renorm,
                                    std::optional<bool> output_softmax) {
    AcceptGate(call, x, finished, k);
    AcceptValues(call, "renorm", renorm.value_or(0), {0, 1});
    const bool is_softmax_last = renorm == 1;
    const Tensor scores = is_softmax_last ? x : SoftmaxOfRows(call, x);
    const auto [best, chosen] = Invoke<2>(call, "aten::topk", scores, k);
    const auto [weights, experts] =
        GateResults(call, x, finished,
                    is_softmax_last ? SoftmaxOfRows(call, best) : best, chosen);
    const Dtype type = LaneType(x.dtype());
    if (is_softmax_last || !output_softmax.value_or(false))
      return {weights, experts, call.Result(2, type, {0})};
    return {weights, experts,
            call.Copy(call.Result(2, type, x.sizes()), scores)};
  }
};

}  // namespace

CARDLESS_EXPORT(GatingTopKSoftmax, GatingTopKSoftmaxV2);

}  // namespace cardless
