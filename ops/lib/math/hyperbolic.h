// The hyperbolic functions and their inverses, inlined. Unlike SLEEF's, they
// overflow only where the result does.

#ifndef CARDLESS_OPS_LIB_MATH_HYPERBOLIC_H_
#define CARDLESS_OPS_LIB_MATH_HYPERBOLIC_H_

#include <numbers>

#include "core/plugin/math.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Beyond this magnitude, adding 1 changes no float64, and yet the square of a
// float32 has not overflowed.
inline constexpr double kDwarfsOne = 1e17;

template <typename V>
V Sinh(V x) {
  // exp |x| is a square of two factors, since it may overflow where its half
  // does not.
  const V root = Expm1(Abs(x) * 0.5);
  const V half = root * 0.5 * (root + 2);  // (exp |x| - 1) / 2
  const V sum = Select(half < kDwarfsOne, half + half / Fma(half, 2, 1), half);
  return Select(Abs(x) < 1 / kDwarfsOne, x, CopySign(sum, x));
}

template <typename V>
V Cosh(V x) {
  const V root = Exp(Abs(x) * 0.5);
  const V half = root * 0.5 * root;
  return Max(1, half + 0.25 / half);
}

// Returns log(1 + x + root), where `root` is about x if that is large.
template <typename V>
V LogOfSumWithRoot(V x, V root) {
  const auto is_large = x > kDwarfsOne;
  return Log1p(Select(is_large, x, x + root)) +
         Select(is_large, V(std::numbers::ln2), 0);
}

template <typename V>
V Asinh(V x) {
  const V square = x * x;
  return CopySign(LogOfSumWithRoot(Abs(x), square / (1 + Sqrt(1 + square))), x);
}

template <typename V>
V Acosh(V x) {
  const V excess = x - 1;
  return Select(x < 1, Limits<V>::quiet_NaN(),
                LogOfSumWithRoot(excess, Sqrt(excess * (x + 1))));
}

template <typename V>
V Atanh(V x) {
  const V magnitude = Abs(x);
  return CopySign(Log1p(2 * magnitude / (1 - magnitude)) * 0.5, x);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_MATH_HYPERBOLIC_H_
