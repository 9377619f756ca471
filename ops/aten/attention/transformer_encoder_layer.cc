#include <cstdint>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// What nn.TransformerEncoderLayer calls for inference.
struct TransformerEncoderLayer {
  static constexpr auto kOp = "aten::_transformer_encoder_layer_fwd";
  static Tensor Plan(Call call, Tensor x, int64_t features, int64_t heads,
                     Tensor in_weight, Tensor in_bias, Tensor out_weight,
                     Tensor out_bias, bool uses_gelu, bool norm_first,
                     double eps, Tensor gain1, Tensor shift1, Tensor gain2,
                     Tensor shift2, Tensor weight1, Tensor bias1,
                     Tensor weight2, Tensor bias2, Tensor mask,
                     Value mask_type) {
    const auto add_block = [&](Tensor gain, Tensor shift, auto block) {
      const auto norm = [&](Tensor input) {
        return Invoke(call, "aten::layer_norm", input, Shape{features}, gain,
                      shift, eps);
      };
      x = Invoke(call, "aten::add.Tensor", x, block(norm_first ? norm(x) : x));
      if (!norm_first) x = norm(x);
    };
    add_block(gain1, shift1, [&](Tensor input) {
      return Invoke<2>(call, "aten::_native_multi_head_attention", input, input,
                       input, features, heads, in_weight, in_bias, out_weight,
                       out_bias, mask, false, false, mask_type)[0];
    });
    add_block(gain2, shift2, [&](Tensor input) {
      const Tensor hidden = Invoke(call, "aten::linear", input, weight1, bias1);
      return Invoke(
          call, "aten::linear",
          Invoke(call, uses_gelu ? "aten::gelu_" : "aten::relu_", hidden),
          weight2, bias2);
    });
    return x;
  }
};

}  // namespace

CARDLESS_EXPORT(TransformerEncoderLayer);

}  // namespace cardless
