// Euclid's algorithm for the greatest common divisor, which gcd and lcm share.

#ifndef CARDLESS_OPS_ATEN_ARITHMETIC_EUCLID_H_
#define CARDLESS_OPS_ATEN_ARITHMETIC_EUCLID_H_

#include <cstdint>
#include <utility>

#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Euclid {
  template <typename T>
  static T Of(T a, T b) {
    const auto magnitude = [](int64_t x) {
      return x < 0 ? 0 - static_cast<uint64_t>(x) : static_cast<uint64_t>(x);
    };
    uint64_t divisor = magnitude(a);
    for (uint64_t rest = magnitude(b); rest != 0;)
      divisor = std::exchange(rest, divisor % rest);
    return static_cast<T>(divisor);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ARITHMETIC_EUCLID_H_
