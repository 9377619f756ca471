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

  static std::array<Tensor, 4> Plan(
      Call call, Optional grad, Tensor query, Tensor key, Tensor value,
      Optional bias, const Shape& wanted, Tensor output, Tensor logsumexp,
      Optional packed_queries, Optional packed_keys,
      int64_t /*max_q, which query tells*/, int64_t /*max_k, likewise*/,
      double dropout, bool is_causal, Optional seed,
      Optional /*offset, which the seed needs none of*/,
      std::optional<double> scale) {
    CheckLength(call, "grad_input_mask", wanted, 4);
    if (!grad) return {};
    call.Check(!packed_queries && !packed_keys,
               "packed sequences are not supported");
    ScaledDotProduct problem(call, query, key, value, bias.value_or(Tensor()),
                             dropout, is_causal, scale);
    if (dropout > 0) {
      const Tensor word = problem.inputs.seed = seed.value_or(Tensor());
      call.Check(word && word.numel() == 1 && word.dtype() == kCardlessI64,
                 "dropout needs the philox_seed of the forward pass");
    }
    for (const Tensor tensor : {*grad, output}) {
      call.CheckShape("the output and its gradient", tensor,
                      problem.OutputSizes());
      call.CheckSameDtype(query, tensor);
    }
    call.CheckShape("logsumexp", logsumexp, problem.RowSizes());

    const Dtype dtype = query.dtype();
    AttentionGradients<Tensor> g = {
        output,
        {call.Cast(logsumexp, LaneType(dtype)).Unsqueeze(3)},
        *grad,
        call.ResultLike(0, dtype, query),
        call.ResultLike(1, dtype, key),
        call.ResultLike(2, dtype, value)};
    Tensor of_bias;
    if (bias && wanted[3] != 0) {
      of_bias = call.Result(3, bias->dtype(), bias->sizes());
      g.of_bias =
          of_bias.Expand(Shape::Filled(4 - bias->rank(), 1) + bias->sizes());
    }
    AttendBackward(call, problem.options, problem.inputs, g);
    return {g.of_query, g.of_key, g.of_value, of_bias};
  }
};

}  // namespace

CARDLESS_EXPORT(ScaledDotProductBackward);

}  // namespace cardless
