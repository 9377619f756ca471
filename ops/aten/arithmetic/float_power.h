// pow() for fp32. It computes exp(y ln x) in fp64, where short polynomials are
// enough to leave little more than the error of the final rounding. That is
// several times as fast as the library's pairs of floats.

#ifndef CARDLESS_OPS_ATEN_ARITHMETIC_FLOAT_POWER_H_
#define CARDLESS_OPS_ATEN_ARITHMETIC_FLOAT_POWER_H_

#include <cstdint>
#include <numbers>

#include "core/plugin/pointwise.h"
#include "core/plugin/simd/simd.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Evaluates a polynomial in two halves, which the CPU can overlap.
template <int kDegree, double (*kCoefficient)(int), typename V>
V InHalves(V x) {
  using math_internal::Horner;
  const V square = x * x;
  return Fma(Horner<4, kDegree, kCoefficient>(x), square * square,
             Horner<0, 3, kCoefficient>(x));
}

// `x` has to be a positive finite fp32 value. A result beyond the range of fp32
// is only known to be so.
template <typename V>
V PositivePower(V x, V y) {
  using Format = math_internal::Format<V>;
  constexpr int kMantissa = Format::kMantissa;
  constexpr double kOffset = Format::kIntegral + Format::kBias;

  // x = 2^e m, with m between the square roots of 1/2 and 2.
  const auto lowest_m = V(std::numbers::sqrt2 / 2).ToBits();
  const auto shifted = x.ToBits() + (V(1).ToBits() - lowest_m);
  const V m =
      V::FromBits((shifted & ((int64_t{1} << kMantissa) - 1)) + lowest_m);
  const V biased_e =
      V::FromBits(shifted.template With<kCardlessShiftRight, kMantissa>());
  const V e = (biased_e | Format::kIntegral) - kOffset;
  const V s = (m - 1) / (m + 1);
  const V log = Fma(s, InHalves<6, math_internal::AtanhTerm>(s * s),
                    e * std::numbers::ln2);

  const V t = Max(-120, Min(120, y * log));
  const V biased_n = Fma(t, std::numbers::log2e, kOffset);
  const V r = Fma(biased_n - kOffset, -std::numbers::ln2, t);
  return InHalves<8, math_internal::ExpTerm>(r) *
         biased_n.template With<kCardlessShiftLeft, kMantissa>();
}

// This is a CardlessLaneFunction, because a formula has only one lane type.
inline void PositivePowers(void* bases, const void* exponents, int64_t count) {
  using V = Lanes<Simd, double>;
  using Floats [[gnu::vector_size(CARDLESS_REGISTER_BYTES / 2)]] = float;
  const auto load = [](const void* from, int64_t i) {
    Floats floats;
    __builtin_memcpy(&floats, static_cast<const float*>(from) + i,
                     sizeof floats);
    return V::Wrap(__builtin_convertvector(floats, Register<double>));
  };
  for (int64_t i = 0; i < count; i += Simd::kLanes<double>) {
    const Floats powers = __builtin_convertvector(
        PositivePower(load(bases, i), load(exponents, i)).value(), Floats);
    __builtin_memcpy(static_cast<float*>(bases) + i, &powers, sizeof powers);
  }
}

// The special cases are those of C's powf().
template <typename V>
V FloatPower(V x, V y) {
  const V magnitude = Abs(x);
  const V ordinary = V::CallFunction(PositivePowers, magnitude, y);
  const V infinity = Highest<V>();
  const V extreme = Select((magnitude == 0) ^ (y > 0), infinity, 0);
  V power = Select((magnitude == 0) | (magnitude == infinity), extreme,
                   Select(magnitude == 1, 1, ordinary));
  const auto is_whole = Round<kCardlessToZero>(y) == y;
  const auto is_odd = is_whole & (Round<kCardlessToZero>(y * 0.5) != y * 0.5);
  power = power | Select(is_odd, SignBit(x), 0);
  const auto is_undefined =
      (x != x) | (y != y) | ((x < 0) & (x > -infinity) & ~is_whole);
  return Select((y == 0) | (x == 1), 1,
                Select(is_undefined, Limits<V>::quiet_NaN(), power));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ARITHMETIC_FLOAT_POWER_H_
