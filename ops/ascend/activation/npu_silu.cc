// The vendor's name for SiLU, its in-place variant and its gradient.

#include "ops/ascend/activation/swish.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct NpuSilu : OnFloats<1> {
  static constexpr auto kOp = "npu::npu_silu";
  static constexpr auto kSignature = "(Tensor self) -> Tensor";
  static constexpr auto kBackward =
      "self: npu_silu_backward(grad, self, result)";
  static constexpr auto kSizes = "self";
  static auto Apply(auto x) { return Swish(x, 1); }

  static Tensor Plan(Call call, Tensor self) {
    AcceptDtypes(call, "self", self, kFloats);
    return Map<NpuSilu>(call, {self}, call.Destination());
  }
};

struct NpuSiluInPlace {
  static constexpr auto kOp = "npu::npu_silu_";
  static constexpr auto kSignature = "(Tensor(a!) self) -> Tensor(a!)";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self) {
    return NpuSilu::Plan(call, self);
  }
};

struct NpuSiluBackward : OnFloats<3> {
  static constexpr auto kOp = "npu::npu_silu_backward";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor x0, Tensor x1) -> Tensor";
  static constexpr auto kSizes = "x0";
  static auto Apply(auto grad, auto x, auto y) {
    return grad * Fma(Sigmoid(x), 1 - y, y);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor x, Tensor y) {
    AcceptDtypes(call, "x0", x, kFloats);
    AcceptLike(call, "grad_output", grad, "x0", x);
    AcceptLike(call, "x1", y, "x0", x);
    return Map<NpuSiluBackward>(call, {grad, x, y});
  }
};

}  // namespace

CARDLESS_EXPORT(NpuSilu, NpuSiluInPlace, NpuSiluBackward);

}  // namespace cardless
