#include <array>
#include <cstdint>
#include <optional>

#include "ops/aten/attention/scaled_dot_product.h"
#include "ops/lib/attention/backward.h"
#include "ops/lib/common/list_length.h"

namespace cardless {
namespace {

struct ScaledDotProductBackward {
  static constexpr auto kOp =
      "aten::_scaled_dot_product_fused_attention_overrideable_backward";
  using Optional = std::optional<Tensor>;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Optional, grad_out);
    CARDLESS_ARGUMENT(Tensor, query);
    CARDLESS_ARGUMENT(Tensor, key);
    CARDLESS_ARGUMENT(Tensor, value);
    CARDLESS_ARGUMENT(Optional, attn_bias);
    CARDLESS_ARGUMENT(Shape, grad_input_mask);
    CARDLESS_ARGUMENT(Tensor, out);
    CARDLESS_ARGUMENT(Tensor, logsumexp);
    CARDLESS_ARGUMENT(Optional, cum_seq_q);
    CARDLESS_ARGUMENT(Optional, cum_seq_k);
    // The shapes of `query` and `key` already give these two lengths.
    CARDLESS_ARGUMENT(int64_t, max_q);
    CARDLESS_ARGUMENT(int64_t, max_k);
    CARDLESS_ARGUMENT(double, dropout_p);
    CARDLESS_ARGUMENT(bool, is_causal);
    CARDLESS_ARGUMENT(Optional, philox_seed);
    // The forward pass returns no offset, because it draws a fresh seed.
    CARDLESS_ARGUMENT(Optional, philox_offset);
    CARDLESS_ARGUMENT(std::optional<double>, scale);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    CheckLength(call, "grad_input_mask", in.grad_input_mask, 4);
    if (!in.grad_out) return {};
    call.Check(!in.cum_seq_q && !in.cum_seq_k,
               "packed sequences are not supported");
    ScaledDotProduct problem(call, in.query, in.key, in.value,
                             in.attn_bias.value_or(Tensor()), in.dropout_p,
                             in.is_causal, in.scale);
    if (in.dropout_p > 0) {
      const Tensor word = problem.inputs.seed =
          in.philox_seed.value_or(Tensor());
      call.Check(word && word.numel() == 1 && word.dtype() == kCardlessI64,
                 "dropout needs the philox_seed of the forward pass");
    }
    for (const Tensor tensor : {*in.grad_out, in.out}) {
      call.CheckShape("the output and its gradient", tensor,
                      problem.OutputSizes());
      call.CheckSameDtype(in.query, tensor);
    }
    call.CheckShape("logsumexp", in.logsumexp, problem.RowSizes());

    const Dtype dtype = in.query.dtype();
    AttentionGradients<Tensor> g = {
        in.out,
        {call.Cast(in.logsumexp, LaneType(dtype)).Unsqueeze(3)},
        *in.grad_out,
        call.ResultLike(0, dtype, in.query),
        call.ResultLike(1, dtype, in.key),
        call.ResultLike(2, dtype, in.value)};
    Tensor of_bias;
    if (in.attn_bias && in.grad_input_mask[3] != 0) {
      of_bias = call.Result(3, in.attn_bias->dtype(), in.attn_bias->sizes());
      g.of_bias = of_bias.Expand(Shape::Filled(4 - in.attn_bias->rank(), 1) +
                                 in.attn_bias->sizes());
    }
    AttendBackward(call, problem.options, problem.inputs, g);
    return {g.of_query, g.of_key, g.of_value, of_bias};
  }
};

}  // namespace

CARDLESS_EXPORT(ScaledDotProductBackward);

}  // namespace cardless
