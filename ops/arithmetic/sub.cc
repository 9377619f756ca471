#include "core/plugin/pointwise.h"
#include "ops/arithmetic/alpha.h"

namespace cardless {
namespace {

struct Sub : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::sub.Tensor";
  static auto Apply(auto a, auto b, auto alpha) { return Fma(b, -alpha, a); }

  static Tensor Plan(Call call, Tensor self, Tensor other, Value alpha) {
    call.Check(self.dtype() != kCardlessBool && other.dtype() != kCardlessBool,
               "Subtraction, the `-` operator, with a bool tensor is not "
               "supported. Use `^` or `~` instead.");
    CheckAlpha(call, self, other, alpha);
    return Map<Sub>(call, {self, other, alpha}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Sub);

}  // namespace cardless
