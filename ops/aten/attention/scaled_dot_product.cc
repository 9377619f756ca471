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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, query);
    CARDLESS_ARGUMENT(Tensor, key);
    CARDLESS_ARGUMENT(Tensor, value);
    CARDLESS_ARGUMENT(Tensor, attn_bias);
    CARDLESS_ARGUMENT(double, dropout_p);
    CARDLESS_ARGUMENT(bool, is_causal);
    CARDLESS_ARGUMENT(bool, return_debug_mask);
    CARDLESS_ARGUMENT(std::optional<double>, scale);
  };

  static std::array<Value, 9> Plan(Call call, const Arguments& in) {
    call.Check(!in.return_debug_mask, "there is no debug mask to return");
    ScaledDotProduct problem(call, in.query, in.key, in.value, in.attn_bias,
                             in.dropout_p, in.is_causal, in.scale);
    if (in.dropout_p > 0) {
      problem.inputs.seed = call.Temporary(kCardlessI64, {});
      LaunchRandom(
          call,
          [](Run run, View<uint32_t> seed) {
            run.RandomBits(0, 2, seed.data());
          },
          Writes(problem.inputs.seed));
    }
    // The output takes the query's strides, so that merging the heads
    // afterwards needs no copy.
    const Tensor output =
        in.query.size(3) == in.value.size(3)
            ? call.ResultLike(0, in.query.dtype(), in.query)
            : call.Result(0, in.query.dtype(), problem.OutputSizes());
    const Tensor logsumexp =
        call.Result(1, LaneType(in.query.dtype()), problem.RowSizes());
    Attend(call, problem.options, problem.inputs, output,
           {logsumexp.Unsqueeze(3)});
    return {output,
            logsumexp,
            Tensor(),
            Tensor(),
            in.query.size(2),
            in.key.size(2),
            problem.inputs.seed,
            Tensor(),
            Tensor()};
  }
};

}  // namespace

CARDLESS_EXPORT(ScaledDotProductForward);

}  // namespace cardless
