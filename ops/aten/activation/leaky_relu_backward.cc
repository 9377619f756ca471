#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LeakyReluBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::leaky_relu_backward";
  static auto Apply(auto grad, auto x, auto slope) {
    return Select(x > 0, grad, grad * slope);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor x, double slope,
                     bool is_result) {
    call.Check(!is_result || slope >= 0,
               "an in-place leaky_relu with a negative slope has no gradient. "
               "Please call the out-of-place version instead.");
    return Map<LeakyReluBackward>(call, {grad, x, slope}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(LeakyReluBackward);

}  // namespace cardless
