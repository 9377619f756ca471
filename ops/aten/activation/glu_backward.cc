#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/lib/activation/gated_parts.h"

namespace cardless {
namespace {

struct GluBackward : OnFloats<3> {
  static constexpr auto kOp = "aten::glu_backward";
  static auto Apply(auto grad, auto value, auto gate) {
    const auto open = Sigmoid(gate);
    return std::array{grad * open, grad * value * open * (1 - open)};
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self, int64_t dim) {
    const GatedParts input(call, self, dim);
    call.CheckShape("grad_output", grad, input.value.sizes());
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const GatedParts output(call, result, dim);
    Map<GluBackward>(call, {grad, input.value, input.gate}, output.value,
                     output.gate);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(GluBackward);

}  // namespace cardless
