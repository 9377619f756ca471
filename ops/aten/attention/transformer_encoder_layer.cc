#include <cstdint>

#include "core/plugin/invoke.h"
#include "ops/aten/attention/projection.h"

namespace cardless {
namespace {

// This is the inference fast path of nn.TransformerEncoderLayer.
struct TransformerEncoderLayer {
  static constexpr auto kOp = "aten::_transformer_encoder_layer_fwd";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, src);
    CARDLESS_ARGUMENT(int64_t, embed_dim);
    CARDLESS_ARGUMENT(int64_t, num_heads);
    CARDLESS_ARGUMENT(Tensor, qkv_weight);
    CARDLESS_ARGUMENT(Tensor, qkv_bias);
    CARDLESS_ARGUMENT(Tensor, proj_weight);
    CARDLESS_ARGUMENT(Tensor, proj_bias);
    CARDLESS_ARGUMENT(bool, use_gelu);
    CARDLESS_ARGUMENT(bool, norm_first);
    CARDLESS_ARGUMENT(double, eps);
    CARDLESS_ARGUMENT(Tensor, norm_weight_1);
    CARDLESS_ARGUMENT(Tensor, norm_bias_1);
    CARDLESS_ARGUMENT(Tensor, norm_weight_2);
    CARDLESS_ARGUMENT(Tensor, norm_bias_2);
    CARDLESS_ARGUMENT(Tensor, ffn_weight_1);
    CARDLESS_ARGUMENT(Tensor, ffn_bias_1);
    CARDLESS_ARGUMENT(Tensor, ffn_weight_2);
    CARDLESS_ARGUMENT(Tensor, ffn_bias_2);
    CARDLESS_ARGUMENT(Tensor, mask);
    CARDLESS_ARGUMENT(Value, mask_type);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    Tensor x = in.src;
    const auto add_block = [&](Tensor gain, Tensor shift, auto block) {
      const auto norm = [&](Tensor input) {
        return Invoke(call, "aten::layer_norm", input, Shape{in.embed_dim},
                      gain, shift, in.eps);
      };
      x = Invoke(call, "aten::add.Tensor", x,
                 block(in.norm_first ? norm(x) : x));
      if (!in.norm_first) x = norm(x);
    };
    add_block(in.norm_weight_1, in.norm_bias_1, [&](Tensor input) {
      return Invoke<2>(call, "aten::_native_multi_head_attention", input, input,
                       input, in.embed_dim, in.num_heads, in.qkv_weight,
                       in.qkv_bias, in.proj_weight, in.proj_bias, in.mask,
                       false, false, in.mask_type)[0];
    });
    add_block(in.norm_weight_2, in.norm_bias_2, [&](Tensor input) {
      const Tensor hidden =
          Project(call, input, in.ffn_weight_1, in.ffn_bias_1);
      return Project(
          call,
          Invoke(call, in.use_gelu ? "aten::gelu_" : "aten::relu_", hidden),
          in.ffn_weight_2, in.ffn_bias_2);
    });
    return x;
  }
};

}  // namespace

CARDLESS_EXPORT(TransformerEncoderLayer);

}  // namespace cardless
