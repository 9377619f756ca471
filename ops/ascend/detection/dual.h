// Dual numbers, for forward-mode differentiation of a formula.

#ifndef CARDLESS_OPS_ASCEND_DETECTION_DUAL_H_
#define CARDLESS_OPS_ASCEND_DETECTION_DUAL_H_

#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Dual {
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix in constants.
  Dual(double number = 0, double derivative = 0)
      : value(number), slope(derivative) {}

  friend Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.slope + b.slope};
  }
  friend Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.slope - b.slope};
  }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
  friend Dual operator/(Dual a, Dual b) {
    const double ratio = a.value / b.value;
    return {ratio, (a.slope - ratio * b.slope) / b.value};
  }

  // On a tie, each side gets half of the derivative, as in PyTorch.
  friend Dual Larger(Dual a, Dual b) {
    if (a.value > b.value) return a;
    return a.value < b.value ? b : (a + b) * 0.5;
  }
  friend Dual Smaller(Dual a, Dual b) { return 0 - Larger(0 - a, 0 - b); }
  friend Dual Atan(Dual x) {
    return {__builtin_atan(x.value), x.slope / (1 + x.value * x.value)};
  }

  double value;
  double slope;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_DETECTION_DUAL_H_
