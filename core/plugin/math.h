// Elementary functions on Lanes. They are written in the IR's primitives, so
// the JIT inlines them. Each is accurate to a few units in the last place.

#ifndef CARDLESS_CORE_PLUGIN_MATH_H_
#define CARDLESS_CORE_PLUGIN_MATH_H_

#include <cstdint>
#include <limits>
#include <numbers>

#include "core/plugin/internal/lanes.h"
#include "core/plugin/ir.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename V>
using Limits = std::numeric_limits<typename V::Scalar>;

template <typename V>
V Highest() {
  return V::kIsFloat ? Limits<V>::infinity() : Limits<V>::max();
}

template <typename V>
V Lowest() {
  return V::kIsFloat ? -Limits<V>::infinity() : Limits<V>::min();
}

// Unlike Min() and Max(), these return NaN if either argument is NaN.
template <typename V>
V Minimum(V a, V b) {
  return V::kIsFloat ? Select(a == a, Min(a, b), a) : Min(a, b);
}

template <typename V>
V Maximum(V a, V b) {
  return V::kIsFloat ? Select(a == a, Max(a, b), a) : Max(a, b);
}

template <typename V>
V SignBit(V x) {
  return x & -0.0;
}

template <typename V>
V Abs(V x) {
  return V::kIsFloat ? x ^ SignBit(x) : Max(x, -x);
}

template <typename V>
V CopySign(V magnitude, V sign) {
  return Abs(magnitude) | SignBit(sign);
}

// Returns -1, 0 or 1. The sign of a NaN is 0.
template <typename V>
V Sign(V x) {
  return Select(x > 0, V(1), Select(x < 0, V(-1), 0));
}

template <typename V>
V Sqrt(V x) {
  return V::template Of<kCardlessSqrt>(x);
}

template <CardlessRounding kRounding, typename V>
V Round(V x) {
  if constexpr (V::kIsFloat) {
    return x.template With<kCardlessRound, kRounding>();
  } else {
    return x;
  }
}

namespace math_internal {

template <typename V>
struct Format {
  static constexpr bool kDouble = sizeof(typename V::Scalar) == 8;
  static constexpr int kMantissa = Limits<V>::digits - 1;
  static constexpr int kBias = Limits<V>::max_exponent - 1;
  static constexpr int kExpDegree = kDouble ? 13 : 7;
  // Between this value and twice this value, the representable numbers are
  // exactly the integers.
  static constexpr double kIntegral = int64_t{1} << kMantissa;
};

// These two add up to ln 2. The first has so few significant bits that its
// product with an exponent is exact.
// NOLINTNEXTLINE(modernize-use-std-numbers)
inline constexpr double kLn2High = 0x1.62e4p-1;
inline constexpr double kLn2Low = 1.4286068203094172321e-6;

// Evaluates the polynomial kCoefficient(kFirst) + kCoefficient(kFirst + 1) x +
// ..., whose last coefficient is kCoefficient(kLast).
template <int kFirst, int kLast, double (*kCoefficient)(int), typename V>
V Horner(V x) {
  constexpr double kTerm = kCoefficient(kFirst);
  if constexpr (kFirst == kLast) {
    return kTerm;
  } else {
    return Fma(Horner<kFirst + 1, kLast, kCoefficient>(x), x, kTerm);
  }
}

constexpr double ExpTerm(int k) { return k == 0 ? 1 : ExpTerm(k - 1) / k; }
// Returns coefficient k of a polynomial that is within 1e-7 of exp(x) for |x|
// <= ln 2 / 2.
constexpr double FloatExpTerm(int k) {
  constexpr double kTerms[] = {1,
                               0x1.fffff6p-1,
                               0x1.fffdc2p-2,
                               0x1.555a7p-3,
                               0x1.573b4cp-5,
                               0x1.0fa77cp-7};
  return kTerms[k];
}
constexpr double AtanhTerm(int k) { return 2.0 / (2 * k + 1); }

// Returns 2^n, for an integer n whose result is a normal number.
template <typename V>
V Pow2(V n) {
  const V biased = n + (Format<V>::kIntegral + Format<V>::kBias);
  return biased.template With<kCardlessShiftLeft, Format<V>::kMantissa>();
}

template <typename V>
struct ExpParts {  // exp(x) = 2^n (1 + fraction)
  V n;
  V fraction;
};

template <typename V>
ExpParts<V> SplitExp(V x) {
  const V n = Round<kCardlessToEven>(x * std::numbers::log2e);
  const V r = Fma(n, -kLn2Low, Fma(n, -kLn2High, x));
  const V rest = Horner<2, Format<V>::kExpDegree, ExpTerm>(r);
  return {n, Fma(r * r, rest, r)};
}

}  // namespace math_internal

template <typename V>
V Exp(V x) {
  using math_internal::Pow2;
  // Beyond this magnitude the result is 0 or infinite.
  constexpr double kLimit = math_internal::Format<V>::kDouble ? 750 : 110;
  const auto [n, fraction] =
      math_internal::SplitExp(Max(-kLimit, Min(kLimit, x)));
  // The scale is applied in two steps, so that the result can be denormal or
  // infinite.
  const V half = Round<kCardlessDown>(n * 0.5);
  const V scale = Pow2(half);
  return Fma(fraction, scale, scale) * Pow2(n - half);
}

// Returns exp(x) for x <= 0, in half the time of Exp(). A result that would be
// denormal may be 0.
template <typename V>
V ExpOfNonPositive(V x) {
  using Format = math_internal::Format<V>;
  constexpr double kOffset = Format::kIntegral + Format::kBias;
  x = Max(-Format::kBias * std::numbers::ln2, x);
  // Adding the offset rounds to an integer, and leaves the biased exponent in
  // the low bits.
  const V biased = Fma(x, std::numbers::log2e, kOffset);
  const V n = biased - kOffset;
  const V r =
      Fma(n, -math_internal::kLn2Low, Fma(n, -math_internal::kLn2High, x));
  const V scale = biased.template With<kCardlessShiftLeft, Format::kMantissa>();
  using math_internal::Horner;
  if constexpr (Format::kDouble) {
    return Horner<0, Format::kExpDegree, math_internal::ExpTerm>(r) * scale;
  } else {
    return Horner<0, 5, math_internal::FloatExpTerm>(r) * scale;
  }
}

template <typename V>
V Log(V x) {
  using math_internal::kLn2High;
  using math_internal::kLn2Low;
  using Format = math_internal::Format<V>;
  constexpr int kMantissa = Format::kMantissa;
  const auto denormal = x < Limits<V>::min();
  const V normal = Select(denormal, x * Format::kIntegral, x);

  // normal = 2^n m, with m between the square roots of 1/2 and 2.
  const auto lowest_m = V(0.70710678118654752440).ToBits();
  const auto shifted = normal.ToBits() + (V(1).ToBits() - lowest_m);
  const V m =
      V::FromBits((shifted & ((int64_t{1} << kMantissa) - 1)) + lowest_m);
  const V exponent =
      V::FromBits(shifted.template With<kCardlessShiftRight, kMantissa>());
  constexpr double kOffset = Format::kIntegral + Format::kBias;
  const V n = (exponent | Format::kIntegral) -
              Select(denormal, V(kOffset + kMantissa), kOffset);

  // ln m = 2 atanh s.
  const V s = (m - 1) / (m + 1);
  constexpr int kTerms = Format::kDouble ? 10 : 4;
  const V series =
      math_internal::Horner<0, kTerms, math_internal::AtanhTerm>(s * s);
  const V result = Fma(n, kLn2High, Fma(s, series, n * kLn2Low));

  const V special =
      Select(x == 0, Lowest<V>(), Select(x < 0, Limits<V>::quiet_NaN(), x));
  return Select((x > 0) & (x < Highest<V>()), result, special);
}

// Returns exp(x) - 1, without the cancellation near 0.
template <typename V>
V Expm1(V x) {
  constexpr double kOverflow = math_internal::Format<V>::kDouble ? 710 : 89;
  const auto [n, fraction] =
      math_internal::SplitExp(Max(-80, Min(kOverflow, x)));
  // The scale is halved, because 2^n may overflow where the result does not.
  const V scale = math_internal::Pow2(n - 1);
  return Select(n == 0, fraction | SignBit(x),
                2 * Fma(fraction, scale, scale - 0.5));
}

// Returns log(1 + x), without the loss of precision near 0.
template <typename V>
V Log1p(V x) {
  const V sum = 1 + x;
  const V rounding =
      Select((sum > 0) & (sum < Highest<V>()), (sum - 1 - x) / sum, 0);
  return Select(sum == 1, x, Log(sum) - rounding);
}

template <typename V>
V Tanh(V x) {
  // tanh |x| = -e / (e + 2) with e = exp(-2 |x|) - 1, which is exact near 0.
  const auto [n, fraction] = math_internal::SplitExp(Max(-80, -2 * Abs(x)));
  const V scale = math_internal::Pow2(n);
  const V e = Fma(fraction, scale, scale - 1);
  return Abs(e / (e + 2)) | SignBit(x);
}

template <typename V>
V Sigmoid(V x) {
  const V small = ExpOfNonPositive(x | -0.0);
  return Select(x < 0, small, 1) / (1 + small);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_MATH_H_
