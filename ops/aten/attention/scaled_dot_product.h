// The argument handling that the forward and backward operators of
// scaled_dot_product_attention share.

#ifndef CARDLESS_OPS_ATEN_ATTENTION_SCALED_DOT_PRODUCT_H_
#define CARDLESS_OPS_ATEN_ATTENTION_SCALED_DOT_PRODUCT_H_

#include <cstdint>
#include <optional>

#include "ops/lib/attention/problem.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the arguments, and converts them to the attention engine's inputs and
// options.
struct ScaledDotProduct {
  ScaledDotProduct(Call call, Tensor query, Tensor key, Tensor value,
                   Tensor bias, double dropout, bool is_causal,
                   std::optional<double> scale)
      : inputs{.query = query, .key = key, .value = value} {
    call.CheckDtype(kFloats, query.dtype());
    call.CheckSameDtype(query, key);
    call.CheckSameDtype(query, value);
    call.Check(query.rank() == 4 && key.rank() == 4 && value.rank() == 4 &&
                   key.size(1) > 0 && query.size(1) > 0 &&
                   query.size(1) % key.size(1) == 0,
               "expected [batch, heads, sequence, features], with a whole "
               "number of query heads to a key head, but got shapes ",
               query.sizes(), ", ", key.sizes(), " and ", value.sizes());
    call.CheckShape("key", key,
                    {query.size(0), key.size(1), key.size(2), query.size(3)});
    call.CheckShape("value", value,
                    key.sizes().First(3) + Shape{value.size(3)});
    call.Check(key.size(2) <= Band::kEndless, "there are ", key.size(2),
               " keys, but at most ", +Band::kEndless, " are supported");
    call.Check(dropout >= 0 && dropout <= 1,
               "dropout probability has to be between 0 and 1, but got ",
               dropout);

    if (bias) {
      call.CheckDtype(kFloats, bias.dtype());
      inputs.bias = bias.Expand(RowSizes() + Shape{key.size(2)});
    }
    options = {.scale = scale.value_or(
                   1 / __builtin_sqrt(static_cast<double>(query.size(3)))),
               .band = {.after = is_causal ? 0 : Band::kEndless},
               .dropout = dropout};
  }

  Shape RowSizes() const { return inputs.query.sizes().First(3); }
  Shape OutputSizes() const { return RowSizes() + Shape{inputs.value.size(3)}; }

  AttentionInputs<Tensor> inputs;
  AttentionOptions options;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ATTENTION_SCALED_DOT_PRODUCT_H_
