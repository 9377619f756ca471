#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/gates.h"

namespace cardless {
namespace {

struct GruCellBackward {
  static constexpr auto kOp = "aten::_thnn_fused_gru_cell_backward";

  static std::array<Tensor, 5> Plan(Call call, Tensor grad, Tensor workspace,
                                    bool has_bias) {
    call.CheckShape("a workspace", workspace, GatesShape(call, grad, 5));
    const Shape shape = GatesShape(call, grad, 3);
    const Tensor grad_input = call.Result(0, grad.dtype(), shape);
    const Tensor grad_hidden = call.Result(1, grad.dtype(), shape);
    const Tensor grad_hx = call.Result(2, grad.dtype(), grad.sizes());
    const Gates kept(workspace, grad);
    const Gates input(grad_input, grad);
    const Gates hidden(grad_hidden, grad);
    Map<GruStepBackward>(
        call, {grad, kept[0], kept[1], kept[2], kept[3], kept[4]}, input[0],
        input[1], input[2], hidden[0], hidden[1], hidden[2], grad_hx);
    if (!has_bias) return {grad_input, grad_hidden, grad_hx};
    return {grad_input, grad_hidden, grad_hx, BiasGradient(call, 3, grad_input),
            BiasGradient(call, 4, grad_hidden)};
  }
};

}  // namespace

CARDLESS_EXPORT(GruCellBackward);

}  // namespace cardless
