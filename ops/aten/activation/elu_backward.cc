#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct EluBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::elu_backward";
  static auto Apply(auto grad, auto x, auto alpha, auto scale, auto input_scale,
                    auto is_result) {
    const auto exponential =
        Select(is_result == 0, Exp(x * input_scale) * alpha * scale,
               Fma(alpha, scale, x));
    return grad * Select(x <= 0, exponential * input_scale, scale);
  }

  static Tensor Plan(Call call, Tensor grad, double alpha, double scale,
                     double input_scale, bool is_result, Tensor x) {
    call.Check(!is_result || alpha >= 0,
               "an in-place elu with a negative slope has no gradient. Please "
               "call the out-of-place version instead.");
    return Map<EluBackward>(call,
                            {grad, x, alpha, scale, input_scale, is_result},
                            call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(EluBackward);

}  // namespace cardless
