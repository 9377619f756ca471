// SwiGLU, silu(gate) * value, where the gate is the first half along `dim`.

#include <array>
#include <cstdint>

#include "ops/ascend/activation/swish.h"
#include "ops/lib/activation/gated_parts.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

GatedParts SwigluParts(Call call, Tensor self, int64_t dim) {
  AcceptDtypes(call, "self", self, kFloats);
  return {call, self, dim, /*gate_is_first=*/true};
}

struct Swiglu : OnFloats<2> {
  static constexpr auto kOp = "npu::npu_swiglu";
  static constexpr auto kSignature = "(Tensor self, int dim=-1) -> Tensor";
  static constexpr auto kBackward =
      "self: npu_swiglu_backward(grad, self, dim)";
  static constexpr auto kSizes = "resized(self, dim, self.size(dim) // 2)";
  static auto Apply(auto gate, auto value) { return Swish(gate, 1) * value; }

  static Tensor Plan(Call call, Tensor self, int64_t dim) {
    const GatedParts input = SwigluParts(call, self, dim);
    return Map<Swiglu>(call, {input.gate, input.value},
                       call.Result(0, self.dtype(), input.gate.sizes()));
  }
};

struct SwigluBackward : OnFloats<3> {
  static constexpr auto kOp = "npu::npu_swiglu_backward";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor self, int dim=-1) -> Tensor";
  static constexpr auto kSizes = "self";
  static auto Apply(auto grad, auto gate, auto value) {
    const auto open = Sigmoid(gate);
    return std::array{grad * value * open * Fma(gate, 1 - open, 1),
                      grad * (gate * open)};
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self, int64_t dim) {
    const GatedParts input = SwigluParts(call, self, dim);
    AcceptLike(call, "grad_output", grad, "self", input.gate);
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const GatedParts output = SwigluParts(call, result, dim);
    Map<SwigluBackward>(call, {grad, input.gate, input.value}, output.gate,
                        output.value);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Swiglu, SwigluBackward);

}  // namespace cardless
