// swish(x) = x * sigmoid(slope * x), which is SiLU for a slope of 1.

#ifndef CARDLESS_OPS_ASCEND_ACTIVATION_SWISH_H_
#define CARDLESS_OPS_ASCEND_ACTIVATION_SWISH_H_

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The exponential is only taken of non-positive numbers, so it cannot overflow.
auto Swish(auto x, auto slope) {
  const auto gate = x * slope;
  const auto lesser = ExpOfNonPositive(-Abs(gate));
  return Select(gate < 0, x * lesser, x) / (1 + lesser);
}

auto SwishDerivative(auto x, auto slope) {
  const auto gate = Sigmoid(x * slope);
  return gate * Fma(x * slope, 1 - gate, 1);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ACTIVATION_SWISH_H_
