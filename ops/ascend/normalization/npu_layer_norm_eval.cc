// Layer norm for inference, which returns neither the mean nor the deviation.

#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct LayerNormEval {
  static constexpr auto kOp = "npu::npu_layer_norm_eval";
  static constexpr auto kSignature =
      "(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? "
      "bias=None, float eps=1e-05) -> Tensor";
  static constexpr auto kSizes = "input";

  static Tensor Plan(Call call, Tensor input, const Shape& sizes, Tensor weight,
                     Tensor bias, double eps) {
    AcceptDtypes(call, "input", input, kFloats);
    // The card accepts a weight or a bias of any shape that has the right
    // number of elements.
    const auto shaped = [&](Tensor parameter) {
      return parameter ? call.Reshape(parameter, sizes) : parameter;
    };
    return Invoke<3>(call, "aten::native_layer_norm", input, sizes,
                     shaped(weight), shaped(bias), eps)[0];
  }
};

}  // namespace

CARDLESS_EXPORT(LayerNormEval);

}  // namespace cardless
