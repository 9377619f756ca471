#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

constexpr double kSlope = 1.702;

struct FastGelu : OnFloats<1> {
  static constexpr auto kOp = "npu::npu_fast_gelu npu::fast_gelu";
  static constexpr auto kSignature = "(Tensor self) -> Tensor";
  static constexpr auto kBackward = "self: npu_fast_gelu_backward(grad, self)";
  static auto Apply(auto x) { return x * Sigmoid(kSlope * x); }
};

struct FastGeluBackward : OnFloats<2> {
  static constexpr auto kOp = "npu::npu_fast_gelu_backward";
  static constexpr auto kSignature = "(Tensor grad, Tensor self) -> Tensor";
  static auto Apply(auto grad, auto x) {
    const auto gate = Sigmoid(kSlope * x);
    return grad * gate * Fma(kSlope * x, 1 - gate, 1);
  }
};

}  // namespace

CARDLESS_EXPORT(FastGelu, FastGeluBackward);

}  // namespace cardless
