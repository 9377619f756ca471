#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/recurrent/gates.h"

namespace cardless {
namespace {

struct LstmCellBackward : OnFloats<8> {
  static constexpr auto kOp = "aten::_thnn_fused_lstm_cell_backward_impl";

  static auto Apply(auto grad_hy, auto grad_cy, auto cx, auto cy, auto i,
                    auto f, auto g, auto o) {
    const auto squashed = Tanh(cy);
    const auto grad = grad_cy + grad_hy * o * (1 - squashed * squashed);
    return std::array{grad * g * i * (1 - i), grad * cx * f * (1 - f),
                      grad * i * (1 - g * g), grad_hy * squashed * o * (1 - o),
                      grad * f};
  }

  static std::array<Tensor, 3> Plan(Call call, Tensor grad_hy, Tensor grad_cy,
                                    Tensor cx, Tensor cy, Tensor workspace,
                                    bool has_bias) {
    if (!grad_hy && !grad_cy) return {};
    call.CheckShape("a workspace", workspace, GatesShape(call, cx, 4));
    for (const Tensor state : {grad_hy, grad_cy, cy}) {
      if (state) call.CheckShape("a state or its gradient", state, cx.sizes());
    }
    const Tensor grad_gates = call.Result(0, cx.dtype(), workspace.sizes());
    const Tensor grad_cx = call.Result(1, cx.dtype(), cx.sizes());
    const Gates kept(workspace, cx);
    const Gates grads(grad_gates, cx);
    Map<LstmCellBackward>(call,
                          {Value(grad_hy).Or(0), Value(grad_cy).Or(0), cx, cy,
                           kept[0], kept[1], kept[2], kept[3]},
                          grads[0], grads[1], grads[2], grads[3], grad_cx);
    return {grad_gates, grad_cx,
            has_bias ? BiasGradient(call, 2, grad_gates) : Tensor()};
  }
};

}  // namespace

CARDLESS_EXPORT(LstmCellBackward);

}  // namespace cardless
