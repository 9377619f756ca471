// Maps values to integer keys that have the same order. Comparing keys needs no
// special case for a NaN, and no conversion of fp16 or bf16, so the compiler
// can vectorize it.

#ifndef CARDLESS_OPS_LIB_SORTING_KEYS_H_
#define CARDLESS_OPS_LIB_SORTING_KEYS_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/plugin/dtype.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
using KeyFor =
    std::conditional_t<sizeof(T) <= 2, int16_t,
                       std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

// Both zeros have the same key. All NaNs share one key, which is the greatest
// even if kReversed reverses the order of the numbers.
template <bool kReversed = false, typename T>
KeyFor<T> KeyOf(T value) {
  using Key = KeyFor<T>;
  if constexpr (IsFloat(kDtypeOf<T>)) {
    constexpr auto kInfinity =
        static_cast<Key>(kDtypeOf<T> == kCardlessF16    ? 0x7c00
                         : kDtypeOf<T> == kCardlessBF16 ? 0x7f80
                         : sizeof(T) == 4               ? 0x7f800000
                                                        : 0x7ff0000000000000);
    constexpr auto kMagnitude =
        static_cast<Key>(INT64_MAX >> (64 - 8 * sizeof(T)));
    Key bits;
    if constexpr (sizeof(T) == 2) {
      bits = static_cast<Key>(value.bits);
    } else {
      bits = std::bit_cast<Key>(value);
    }
    const Key magnitude = bits & kMagnitude;
    const Key sign = bits >> (8 * sizeof(T) - 1);
    const auto key = static_cast<Key>(kReversed ? sign - (magnitude ^ sign)
                                                : (magnitude ^ sign) - sign);
    return magnitude > kInfinity ? static_cast<Key>(kInfinity + 1) : key;
  } else {
    const auto key = CastElement<Key>(value);
    return kReversed ? static_cast<Key>(~key) : key;
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_SORTING_KEYS_H_
