#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/gates.h"

namespace cardless {
namespace {

struct LstmCellBackward {
  static constexpr auto kOp = "aten::_thnn_fused_lstm_cell_backward_impl";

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
    Map<LstmStepBackward>(call,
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
