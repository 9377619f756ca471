#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/gates.h"

namespace cardless {
namespace {

struct GruCell {
  static constexpr auto kOp = "aten::_thnn_fused_gru_cell";

  // The workspace saves the formula's last five results for the backward pass.
  static std::array<Tensor, 2> Plan(Call call, Tensor input_gates,
                                    Tensor hidden_gates, Tensor hx,
                                    Tensor input_bias, Tensor hidden_bias) {
    const Gates sums = SumGates(call, {input_gates, input_bias},
                                {hidden_gates, hidden_bias}, hx, 2, 3);
    const auto third = [&](Tensor all) {
      return Value(Gates(all, hx)[2]).Or(0);
    };
    const Tensor hy = call.Result(0, hx.dtype(), hx.sizes());
    const Tensor workspace =
        call.Result(1, hx.dtype(), GatesShape(call, hx, 5));
    const Gates kept(workspace, hx);
    Map<GruStep>(call,
                 {sums[0], sums[1], third(input_gates), third(input_bias),
                  third(hidden_gates), third(hidden_bias), hx},
                 hy, kept[0], kept[1], kept[2], kept[3], kept[4]);
    return {hy, workspace};
  }
};

}  // namespace

CARDLESS_EXPORT(GruCell);

}  // namespace cardless
