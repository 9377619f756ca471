#include <array>
#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/invoke.h"
#include "ops/aten/attention/projection.h"
#include "ops/lib/attention/forward.h"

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
    const auto by_head = [&](Tensor x) {
      return x.Split(2, in.num_head).Arrange({0, 2, 1, 3});
    };
    const auto project = [&](const char* name, Tensor input, int64_t index) {
      call.CheckShape(name, input, in.query.sizes());
      const auto part = [&](Tensor whole) {
        return whole.Narrow(0, index * in.embed_dim, in.embed_dim);
      };
      return by_head(
          Project(call, input, part(in.qkv_weight), part(in.qkv_bias)));
    };
    const Tensor queries = project("query", in.query, 0);
    const Tensor keys = project("key", in.key, 1);
    const Tensor values = project("value", in.value, 2);
    const Tensor merged = call.Temporary(in.query.dtype(), in.query.sizes());
    const double root = __builtin_sqrt(static_cast<double>(queries.size(3)));
    Tensor weights;
    // The engine keeps no weights, and treats a row that is all masked unlike
    // _masked_softmax.
    if (in.need_weights || in.mask) {
      const Tensor scores = Invoke(
          call, "aten::matmul", Invoke(call, "aten::div.Tensor", queries, root),
          keys.Arrange({0, 1, 3, 2}));
      weights =
          in.mask ? Invoke(call, "aten::_masked_softmax", scores,
                           call.Cast(in.mask, kCardlessBool), -1, in.mask_type)
                  : Invoke(call, "aten::_softmax", scores, -1, false);
      Contract(call, {.batch = 2}, by_head(merged), weights, values);
    } else {
      Attend(call, {.scale = 1 / root},
             {.query = queries, .key = keys, .value = values}, by_head(merged));
    }
    const Tensor output =
        Project(call, merged, in.proj_weight, in.proj_bias, 0);
    if (!in.need_weights) return {output, {}};
    return {output, in.average_attn_weights
                        ? Invoke(call, "aten::mean.dim", weights, Shape{1})
                        : weights};
  }
};

}  // namespace

CARDLESS_EXPORT(MultiHeadAttention);

}  // namespace cardless
