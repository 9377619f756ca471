#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Heaviside : Pointwise<2, Promote::kExact> {
  static constexpr auto kOp = "aten::heaviside";
  static auto Apply(auto x, auto at_zero) {
    return Select(x == 0, at_zero, Select(x > 0, decltype(x)(1), 0));
  }

  static Tensor Plan(Call call, Tensor self, Tensor values) {
    call.CheckSameDtype(self, values);
    return Map<Heaviside>(call, {self, values}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Heaviside);

}  // namespace cardless
