// The check of the `alpha` argument of add and sub.

#ifndef CARDLESS_OPS_ATEN_ARITHMETIC_ALPHA_H_
#define CARDLESS_OPS_ATEN_ARITHMETIC_ALPHA_H_

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks that the dtype of `alpha` suits `self + alpha * other`.
inline void CheckAlpha(Call call, Value self, Value other, Value alpha) {
  call.Check(!IsFloat(alpha.dtype()) || IsFloat(self.dtype()) ||
                 IsFloat(other.dtype()),
             "For integral input tensors, argument alpha must not be a "
             "floating point number.");
  call.Check(alpha.dtype() != kCardlessBool || (self.dtype() == kCardlessBool &&
                                                other.dtype() == kCardlessBool),
             "Boolean alpha only supported for Boolean results.");
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ARITHMETIC_ALPHA_H_
