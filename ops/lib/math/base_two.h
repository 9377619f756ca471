// The exponential and the logarithm to base 2, inlined. Both are exact at the
// powers of 2.

#ifndef CARDLESS_OPS_LIB_MATH_BASE_TWO_H_
#define CARDLESS_OPS_LIB_MATH_BASE_TWO_H_

#include <numbers>

#include "core/plugin/math.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns x times 2^n, for an integer n. It takes two steps, so that the result
// can be denormal or infinite.
template <typename V>
V TimesPowerOfTwo(V x, V n) {
  const V half = Round<kCardlessDown>(n * 0.5);
  return x * math_internal::Pow2(half) * math_internal::Pow2(n - half);
}

template <typename V>
V Exp2(V x) {
  using Format = math_internal::Format<V>;
  constexpr double kLimit = 2 * Format::kBias - 4;
  x = Max(-kLimit, Min(kLimit, x));
  const V n = Round<kCardlessToEven>(x);
  return TimesPowerOfTwo(
      math_internal::Horner<0, Format::kExpDegree, math_internal::ExpTerm>(
          (x - n) * std::numbers::ln2),
      n);
}

template <typename V>
V Log2(V x) {
  const V estimate = Log(x) * std::numbers::log2e;
  const V n = Round<kCardlessToEven>(estimate);
  return Select(x == TimesPowerOfTwo(V(1), n), n, estimate);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_MATH_BASE_TWO_H_
