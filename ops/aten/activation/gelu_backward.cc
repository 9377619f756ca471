#include "ops/lib/activation/gelu.h"

namespace cardless {
namespace {

struct GeluBackward {
  static constexpr auto kOp = "aten::gelu_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor self, Text approximate) {
    return MapGelu<GeluGradientOf>(call, IsTanh(call, approximate),
                                   {grad, self}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(GeluBackward);

}  // namespace cardless
