#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// This is the inference fast path of nn.MultiheadAttention.
struct MultiHeadAttention {
  static constexpr auto kOp = "aten::_native_multi_head_attention";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, query);
    CARDLESS_ARGUMENT(Tensor, key);
    CARDLESS_ARGUMENT(Tensor, value);
    CARDLESS_ARGUMENT(int64_t, embed_dim);
    CARDLESS_ARGUMENT(int64_t, num_head);
    CARDLESS_ARGUMENT(Tensor, qkv_weight);
    CARDLESS_ARGUMENT(Tensor, qkv_bias);
    CARDLESS_ARGUMENT(Tensor, proj_weight);
    CARDLESS_ARGUMENT(Tensor, proj_bias);
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(bool, need_weights);
    CARDLESS_ARGUMENT(bool, average_attn_weights);
    CARDLESS_ARGUMENT(Value, mask_type);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    call.Check(in.query.rank() == 3 && in.query.size(2) == in.embed_dim,
               "expected a query of shape [batch, sequence, ", in.embed_dim,
               "], but got ", in.query.sizes());
    call.Check(in.num_head > 0 && in.embed_dim % in.num_head == 0,
               "embed_dim, ", in.embed_dim,
               ", must divide evenly by num_heads, ", in.num_head);
    call.CheckShape("qkv_weight", in.qkv_weight,
                    {3 * in.embed_dim, in.embed_dim});
    call.CheckShape("qkv_bias", in.qkv_bias, {3 * in.embed_dim});
    const auto project = [&](const char* name, Tensor input, int64_t index) {
      call.CheckShape(name, input, in.query.sizes());
      const auto part = [&](Tensor whole) {
        return whole.Narrow(0, index * in.embed_dim, in.embed_dim);
      };
      return Invoke(call, "aten::linear", input, part(in.qkv_weight),
                    part(in.qkv_bias))
          .Split(2, in.num_head)
          .Arrange({0, 2, 1, 3});
    };
    const Tensor queries = project("query", in.query, 0);
    const Tensor scaled =
        Invoke(call, "aten::div.Tensor", queries,
               __builtin_sqrt(static_cast<double>(queries.size(3))));
    const Tensor scores =
        Invoke(call, "aten::matmul", scaled,
               project("key", in.key, 1).Arrange({0, 1, 3, 2}));
    const Tensor weights =
        in.mask ? Invoke(call, "aten::_masked_softmax", scores,
                         call.Cast(in.mask, kCardlessBool), -1, in.mask_type)
                : Invoke(call, "aten::_softmax", scores, -1, false);
    const Tensor merged = call.Temporary(in.query.dtype(), in.query.sizes());
    call.Copy(
        merged.Split(2, in.num_head).Arrange({0, 2, 1, 3}),
        Invoke(call, "aten::matmul", weights, project("value", in.value, 2)));
    const Tensor output =
        Invoke(call, "aten::linear", merged, in.proj_weight, in.proj_bias);
    if (!in.need_weights) return {output, {}};
    return {output, in.average_attn_weights
                        ? Invoke(call, "aten::mean.dim", weights, Shape{1})
                        : weights};
  }
};

}  // namespace

CARDLESS_EXPORT(MultiHeadAttention);

}  // namespace cardless
