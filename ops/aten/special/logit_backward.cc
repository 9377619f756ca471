#include <optional>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogitBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::logit_backward";
  static auto Apply(auto grad, auto x, auto eps, auto outside) {
    return Select((x < eps) | (x > 1 - eps), outside, grad / (x * (1 - x)));
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self,
                     std::optional<double> eps) {
    const double bound = eps.value_or(-1);
    return Map<LogitBackward>(
        call,
        {grad, self, bound < 0 ? 0 : bound, bound < 0 ? __builtin_nan("") : 0},
        call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(LogitBackward);

}  // namespace cardless
