// Dual numbers, for forward-mode differentiation of a formula.

#ifndef CARDLESS_OPS_ASCEND_DETECTION_DUAL_H_
#define CARDLESS_OPS_ASCEND_DETECTION_DUAL_H_

#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Each lane of the two registers is a number of its own.
struct Dual {
  using Vector = Register<double>;

  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix in constants.
  Dual(double number = 0) : value(Simd::Constant(number)), slope() {}
  Dual(Vector numbers, Vector derivatives)
      : value(numbers), slope(derivatives) {}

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
    const Vector ratio = a.value / b.value;
    return {ratio, (a.slope - ratio * b.slope) / b.value};
  }

  // On a tie, each side gets half of the derivative, as in PyTorch.
  friend Dual Larger(Dual a, Dual b) {
    const auto choose = [&](Vector of_a, Vector of_b) {
      return a.value > b.value   ? of_a
             : a.value < b.value ? of_b
                                 : (of_a + of_b) * 0.5;
    };
    return {choose(a.value, b.value), choose(a.slope, b.slope)};
  }
  friend Dual Smaller(Dual a, Dual b) { return 0 - Larger(0 - a, 0 - b); }
  friend Dual Atan(Dual x) {
    Vector angles = x.value;
    for (int i = 0; i < Simd::kLanes<double>; ++i)
      angles[i] = __builtin_atan(angles[i]);
    return {angles, x.slope / (1 + x.value * x.value)};
  }

  Vector value;
  Vector slope;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_DETECTION_DUAL_H_
