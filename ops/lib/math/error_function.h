// The error function and its relatives. In float32 they are inlined, with
// polynomials that were fitted by least squares to a relative error below 1e-7.

#ifndef CARDLESS_OPS_LIB_MATH_ERROR_FUNCTION_H_
#define CARDLESS_OPS_LIB_MATH_ERROR_FUNCTION_H_

#include "core/plugin/library.h"
#include "core/plugin/math.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The coefficients start with that of the highest power.
template <typename V>
V Polynomial(V x, double leading, auto... coefficients) {
  V sum = leading;
  ((sum = Fma(sum, x, coefficients)), ...);
  return sum;
}

// Returns erfc(x) / exp(-x^2) in float32, for x from 0 to 10.1.
template <typename V>
V ScaledErfc(V x) {
  const V share = 1 / (x + 2);
  return share * Polynomial((x - 2) * share, -5.16844448e-05, -0.000534789579,
                            -0.000721615274, 0.00304862834, 0.00643349998,
                            -0.0215046424, -0.0364356153, 0.279471695,
                            -0.687160969, 1.02158272);
}

template <typename V>
V Erf(V x) {
  if constexpr (sizeof(typename V::Scalar) == 8) {
    return Library<kCardlessErf>(x);
  } else {
    const V magnitude = Min(10, Abs(x));
    const V square = magnitude * magnitude;
    const V near =
        magnitude * Polynomial(square, 7.84725926e-05, -0.000800818903,
                               0.00518809911, -0.0268536918, 0.112835824,
                               -0.37612626, 1.12837911);
    const V far = 1 - ExpOfNonPositive(-square) * ScaledErfc(magnitude);
    return Select(magnitude < 1, near, far) | SignBit(x);
  }
}

template <typename V>
V Erfc(V x) {
  if constexpr (sizeof(typename V::Scalar) == 8) {
    return Library<kCardlessErfc>(x);
  } else {
    // A rounded square would lose many digits in the exponential. So it is
    // split into the exact square of the upper 12 bits, and a small rest.
    const V magnitude = Min(10.1, Abs(x));
    const V upper = magnitude & V::FromBits(-0x1000);
    const V rest = (upper - magnitude) * (upper + magnitude);
    const V tail = Exp(-(upper * upper)) *
                   (Polynomial(rest, 1.0 / 24, 1.0 / 6, 0.5, 1, 1) *
                    ScaledErfc(magnitude));
    return Select(x < 0, 2 - tail, Select(x == 0, 1, tail));
  }
}

template <typename V>
V Erfinv(V x) {
  if constexpr (sizeof(typename V::Scalar) == 8) {
    return Library<kCardlessErfinv>(x);
  } else {
    // The change of variables is that of Giles, "Approximating the erfinv
    // function".
    const V w = -Log((1 - x) * (1 + x));
    const V center =
        Polynomial(w - 2.5, -8.94141294e-09, 2.32647999e-08, 4.68266961e-07,
                   -3.46309298e-06, -4.97306974e-06, 0.000218345886,
                   -0.00125272525, -0.00417738827, 0.24664028, 1.50140941);
    const V tail = Polynomial(Sqrt(w) - 3, 0.000123007616, -0.000316473801,
                              -6.66124251e-05, 0.00149342162, -0.00359274447,
                              0.00568388263, -0.00763816666, 0.00944564119,
                              1.00167501, 2.83297682);
    return x * Select(w < 5, center, tail);
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_MATH_ERROR_FUNCTION_H_
