// The formula and the plan that sub and rsub share.

#ifndef CARDLESS_OPS_ATEN_ARITHMETIC_SUBTRACTION_H_
#define CARDLESS_OPS_ATEN_ARITHMETIC_SUBTRACTION_H_

#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/alpha.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Subtraction : Pointwise<2, Promote::kCommon, kNumbers> {
  static auto Apply(auto a, auto b, auto alpha) { return Fma(b, -alpha, a); }

  static Tensor Plan(Call call, Tensor self, Tensor other, Value alpha) {
    call.Check(self.dtype() != kCardlessBool && other.dtype() != kCardlessBool,
               "Subtraction, the `-` operator, with a bool tensor is not "
               "supported. Use `^` or `~` instead.");
    CheckAlpha(call, self, other, alpha);
    return Map<Subtraction>(call, {self, other, alpha}, call.Destination());
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ARITHMETIC_SUBTRACTION_H_
