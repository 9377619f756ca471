#include <array>

#include "core/plugin/pointwise.h"

namespace cardless {

struct Gate : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "my_ops::gate";
  static constexpr auto kSignature = "(Tensor self, Tensor gate) -> Tensor";
  static constexpr auto kBackward =
      "self, gate: gate_backward(grad, self, gate)";
  static auto Apply(auto x, auto gate) { return x * Sigmoid(gate); }
};

struct GateBackward : Pointwise<3, Promote::kFloat> {
  static constexpr auto kOp = "my_ops::gate_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, Tensor gate) -> (Tensor, Tensor)";
  static auto Apply(auto grad, auto x, auto gate) {
    const auto open = Sigmoid(gate);
    return std::array{grad * open, grad * x * open * (1 - open)};
  }
};
CARDLESS_EXPORT(Gate, GateBackward);

}  // namespace cardless
