// The vendor's name for GELU, and its gradient.

#include "ops/lib/activation/gelu.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct NpuGelu {
  static constexpr auto kOp = "npu::npu_gelu";
  static constexpr auto kSignature =
      "(Tensor self, *, str approximate='none') -> Tensor";
  static constexpr auto kBackward =
      "self: npu_gelu_backward(grad, self, approximate)";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor self, Text approximate) {
    AcceptDtypes(call, "self", self, kFloats);
    return MapGelu<GeluOf>(call, IsTanh(call, approximate), {self}, {});
  }
};

struct NpuGeluBackward {
  static constexpr auto kOp = "npu::npu_gelu_backward";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor self, *, str approximate='none') -> Tensor";
  static constexpr auto kSizes = "broadcast(grad_output, self)";

  static Tensor Plan(Call call, Tensor grad, Tensor self, Text approximate) {
    AcceptDtypes(call, "grad_output", grad, kFloats);
    AcceptDtypes(call, "self", self, kFloats);
    return MapGelu<GeluGradientOf>(call, IsTanh(call, approximate),
                                   {grad, self}, {});
  }
};

}  // namespace

CARDLESS_EXPORT(NpuGelu, NpuGeluBackward);

}  // namespace cardless
