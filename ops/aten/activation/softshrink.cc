#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Softshrink : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::softshrink";
  static auto Apply(auto x, auto lambda) {
    return Select(Abs(x) <= lambda, 0, x - CopySign(lambda, x));
  }

  static Tensor Plan(Call call, Tensor self, double lambda) {
    const double greatest = LimitsOf(self.dtype()).greatest;
    call.Check(lambda >= 0 && lambda <= greatest,
               "lambda must be in range [0, ", greatest, "], but found ",
               lambda);
    return Map<Softshrink>(call, {self, lambda}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Softshrink);

}  // namespace cardless
