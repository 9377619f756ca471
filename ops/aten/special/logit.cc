#include <optional>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Logit : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::logit";
  static auto Apply(auto x, auto eps) {
    x = Select(x < eps, eps, Select(x > 1 - eps, 1 - eps, x));
    return Log(x / (1 - x));
  }

  static Tensor Plan(Call call, Tensor self, std::optional<double> eps) {
    return Map<Logit>(
        call, {self, eps.value_or(-1) < 0 ? -__builtin_inf() : eps.value_or(0)},
        call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Logit);

}  // namespace cardless
