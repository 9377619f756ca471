#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// What nn.MultiheadAttention calls for inference.
struct MultiHeadAttention {
  static constexpr auto kOp = "aten::_native_multi_head_attention";
  static std::array<Tensor, 2> Plan(Call call, Tensor query, Tensor key,
                                    Tensor value, int64_t features,
                                    int64_t heads, Tensor in_weight,
                                    Tensor in_bias, Tensor out_weight,
                                    Tensor out_bias, Tensor mask,
                                    bool wants_weights, bool averages_weights,
                                    Value mask_type) {
    call.Check(query.rank() == 3 && query.size(2) == features,
               "expected a query of shape [batch, sequence, ", features,
               "], but got ", query.sizes());
    call.Check(heads > 0 && features % heads == 0, "embed_dim, ", features,
               ", must divide evenly by num_heads, ", heads);
    call.CheckShape("qkv_weight", in_weight, {3 * features, features});
    call.CheckShape("qkv_bias", in_bias, {3 * features});
    const auto project = [&](const char* name, Tensor input, int64_t index) {
      call.CheckShape(name, input, query.sizes());
      const auto part = [&](Tensor whole) {
        return whole.Narrow(0, index * features, features);
      };
      return Invoke(call, "aten::linear", input, part(in_weight), part(in_bias))
          .Split(2, heads)
          .Arrange({0, 2, 1, 3});
    };
    const Tensor queries = project("query", query, 0);
    const Tensor scaled =
        Invoke(call, "aten::div.Tensor", queries,
               __builtin_sqrt(static_cast<double>(queries.size(3))));
    const Tensor scores = Invoke(call, "aten::matmul", scaled,
                                 project("key", key, 1).Arrange({0, 1, 3, 2}));
    const Tensor weights =
        mask ? Invoke(call, "aten::_masked_softmax", scores,
                      call.Cast(mask, kCardlessBool), -1, mask_type)
             : Invoke(call, "aten::_softmax", scores, -1, false);
    const Tensor merged = call.Temporary(query.dtype(), query.sizes());
    call.Copy(
        merged.Split(2, heads).Arrange({0, 2, 1, 3}),
        Invoke(call, "aten::matmul", weights, project("value", value, 2)));
    const Tensor output =
        Invoke(call, "aten::linear", merged, out_weight, out_bias);
    if (!wants_weights) return {output, {}};
    return {output, averages_weights
                        ? Invoke(call, "aten::mean.dim", weights, Shape{1})
                        : weights};
  }
};

}  // namespace

CARDLESS_EXPORT(MultiHeadAttention);

}  // namespace cardless
