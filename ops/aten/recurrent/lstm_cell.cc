#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/gates.h"

namespace cardless {
namespace {

struct LstmCell {
  static constexpr auto kOp = "aten::_thnn_fused_lstm_cell";

  // The workspace saves the activated gates for the backward pass.
  static std::array<Tensor, 3> Plan(Call call, Tensor input_gates,
                                    Tensor hidden_gates, Tensor cx,
                                    Tensor input_bias, Tensor hidden_bias) {
    const Gates sums = SumGates(call, {input_gates, input_bias},
                                {hidden_gates, hidden_bias}, cx, 4, 4);
    const Tensor hy = call.Result(0, cx.dtype(), cx.sizes());
    const Tensor cy = call.Result(1, cx.dtype(), cx.sizes());
    const Tensor workspace = call.Result(2, cx.dtype(), input_gates.sizes());
    const Gates kept(workspace, cx);
    Map<LstmStep>(call, {sums[0], sums[1], sums[2], sums[3], cx}, hy, cy,
                  kept[0], kept[1], kept[2], kept[3]);
    return {hy, cy, workspace};
  }
};

}  // namespace

CARDLESS_EXPORT(LstmCell);

}  // namespace cardless
