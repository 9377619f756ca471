// The approximation of GELU by x * sigmoid(1.702 * x), and its gradient.

#include "ops/ascend/activation/swish.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr double kSlope = 1.702;

struct FastGelu : OnFloats<1> {
  static constexpr auto kOp = "npu::npu_fast_gelu npu::fast_gelu";
  static constexpr auto kSignature = "(Tensor self) -> Tensor";
  static constexpr auto kBackward = "self: npu_fast_gelu_backward(grad, self)";
  static constexpr auto kSizes = "self";
  static auto Apply(auto x) { return Swish(x, kSlope); }

  static Tensor Plan(Call call, Tensor self) {
    AcceptDtypes(call, "self", self, kFloats);
    return Map<FastGelu>(call, {self});
  }
};

struct FastGeluBackward : OnFloats<2> {
  static constexpr auto kOp = "npu::npu_fast_gelu_backward";
  static constexpr auto kSignature = "(Tensor grad, Tensor self) -> Tensor";
  static constexpr auto kSizes = "self";
  static auto Apply(auto grad, auto x) {
    return grad * SwishDerivative(x, kSlope);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self) {
    AcceptDtypes(call, "self", self, kFloats);
    AcceptLike(call, "grad", grad, "self", self);
    return Map<FastGeluBackward>(call, {grad, self});
  }
};

}  // namespace

CARDLESS_EXPORT(FastGelu, FastGeluBackward);

}  // namespace cardless
