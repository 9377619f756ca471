#include "ops/aten/attention/scaled_dot_product.h"

#include <array>
#include <cstdint>
#include <optional>

#include "ops/lib/attention/forward.h"

namespace cardless {
namespace {

struct ScaledDotProductForward {
  static constexpr auto kOp =
      "aten::_scaled_dot_product_fused_attention_overrideable";
  static std::array<Value, 9> Plan(Call call, Tensor query, Tensor key,
                                   Tensor value, Tensor bias, double dropout,
                                   bool is_causal, bool wants_debug_mask,
                                   std::optional<double> scale) {
    call.Check(!wants_debug_mask, "there is no debug mask to return");
    ScaledDotProduct problem(call, query, key, value, bias, dropout, is_causal,
                             scale);
    if (dropout > 0) {
      problem.inputs.seed = call.Temporary(kCardlessI64, {});
      LaunchRandom(
          call,
          [](Run run, View<uint32_t> seed) {
            run.RandomBits(0, 2, seed.data());
          },
          Writes(problem.inputs.seed));
    }
    // As the query is laid out, so that merging the heads again copies nothing.
    const Tensor output =
        query.size(3) == value.size(3)
            ? call.ResultLike(0, query.dtype(), query)
            : call.Result(0, query.dtype(), problem.OutputSizes());
    const Tensor logsumexp =
        call.Result(1, LaneType(query.dtype()), problem.RowSizes());
    const Tensor maxima = logsumexp.Unsqueeze(3);
    const Tensor totals = call.Temporary(maxima.dtype(), maxima.sizes());
    Attend(call, problem.options, problem.inputs, output, {maxima, totals});
    Map<LogSumExp>(call, {maxima, totals, 0}, maxima);
    return {output,      logsumexp,           Tensor(), Tensor(), query.size(2),
            key.size(2), problem.inputs.seed, Tensor(), Tensor()};
  }
};

}  // namespace

CARDLESS_EXPORT(ScaledDotProductForward);

}  // namespace cardless
