// Facts about dtypes, and the C++ type of each.

#ifndef CARDLESS_CORE_PLUGIN_DTYPE_H_
#define CARDLESS_CORE_PLUGIN_DTYPE_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/plugin/ir.h"
#include "core/plugin/simd/x86/half.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

using Dtype = CardlessDtype;
// The dtypes that formulas compute with come first, and the storage dtypes
// next.
inline constexpr int kDtypeCount = kCardlessF64 + 1;
inline constexpr int kDtypeCountWithStorage = kCardlessC128 + 1;

// Bit d stands for the dtype d.
using DtypeSet = uint32_t;
inline constexpr DtypeSet kBools = 1 << kCardlessBool;
inline constexpr DtypeSet kIntegers = 1 << kCardlessU8 | 1 << kCardlessI8 |
                                      1 << kCardlessI16 | 1 << kCardlessI32 |
                                      1 << kCardlessI64;
inline constexpr DtypeSet kWideFloats = 1 << kCardlessF32 | 1 << kCardlessF64;
inline constexpr DtypeSet kFloats =
    1 << kCardlessF16 | 1 << kCardlessBF16 | kWideFloats;
inline constexpr DtypeSet kNumbers = kIntegers | kFloats;
inline constexpr DtypeSet kAnyDtype = kBools | kNumbers;
// An operator meets these only if it names them in kStorageDtypes.
inline constexpr DtypeSet kFloat8s =
    1 << kCardlessF8E4M3 | 1 << kCardlessF8E5M2 | 1 << kCardlessF8E8M0;
inline constexpr DtypeSet kInt4s = 1 << kCardlessI4;
inline constexpr DtypeSet kComplexes =
    1 << kCardlessC32 | 1 << kCardlessC64 | 1 << kCardlessC128;

constexpr bool Contains(DtypeSet set, Dtype dtype) {
  return (set >> dtype & 1) != 0;
}
constexpr bool IsFloat(Dtype dtype) { return Contains(kFloats, dtype); }

constexpr int SizeOf(Dtype dtype) {
  constexpr int kSizes[kDtypeCountWithStorage] = {1, 1, 1, 2, 4, 8, 2, 2, 4,
                                                  8, 1, 1, 1, 1, 4, 8, 16};
  return kSizes[dtype];
}

// Of a float dtype: the gap above 1, the least positive value, the greatest.
struct FloatLimits {
  double epsilon;
  double tiniest;
  double greatest;
};

constexpr FloatLimits LimitsOf(Dtype dtype) {
  if (dtype == kCardlessF16) return {0x1p-10, 0x1p-24, 0x1.ffcp15};
  if (dtype == kCardlessBF16) return {0x1p-7, 0x1p-133, 0x1.fep127};
  if (dtype == kCardlessF32) return {0x1p-23, 0x1p-149, 0x1.fffffep127};
  return {0x1p-52, 0x1p-1074, 0x1.fffffffffffffp1023};
}

// The type that arithmetic on `dtype` happens in.
constexpr Dtype LaneType(Dtype dtype) {
  if (SizeOf(dtype) == 8) return dtype;
  return IsFloat(dtype) ? kCardlessF32 : kCardlessI32;
}

// The integer type as wide as the lane type `type`.
constexpr Dtype MaskType(Dtype type) {
  return SizeOf(type) == 8 ? kCardlessI64 : kCardlessI32;
}

// NOLINTBEGIN(google-explicit-constructor): these two stand in for floats.

struct Half {
  Half() = default;
  Half(float value) {
#ifdef CARDLESS_HAS_NATIVE_HALF
    bits = NativeFloatToHalf(value);
#else
    const auto word = std::bit_cast<uint32_t>(value);
    uint32_t magnitude = word & 0x7fffffff;
    if (magnitude >= 0x47800000) {  // Too large, infinite or NaN.
      magnitude = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // Denormal: let an addition round.
      magnitude = std::bit_cast<uint32_t>(__builtin_fabsf(value) + 0.5F);
    } else {
      magnitude = (magnitude - 0x38000000 + 0xfff + (word >> 13 & 1)) >> 13;
    }
    bits = static_cast<uint16_t>((word >> 16 & 0x8000) | magnitude);
#endif
  }

  operator float() const {
#ifdef CARDLESS_HAS_NATIVE_HALF
    return NativeHalfToFloat(bits);
#else
    const uint32_t shifted = (bits & 0x7fffU) << 13;
    const float magnitude = shifted >= 0x0f800000
                                ? std::bit_cast<float>(shifted | 0x7f800000)
                                : std::bit_cast<float>(shifted) * 0x1p112F;
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
#endif
  }

  uint16_t bits;
};

struct BFloat16 {
  static constexpr uint16_t kNan = 0x7fc0;

  BFloat16() = default;
  BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = (word + 0x7fff + (word >> 16 & 1)) >> 16;
    bits = static_cast<uint16_t>(value == value ? rounded : kNan);
  }

  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// NOLINTEND(google-explicit-constructor)

template <typename T>
inline constexpr Dtype kDtypeOf = std::is_same_v<T, bool>       ? kCardlessBool
                                  : std::is_same_v<T, uint8_t>  ? kCardlessU8
                                  : std::is_same_v<T, int8_t>   ? kCardlessI8
                                  : std::is_same_v<T, int16_t>  ? kCardlessI16
                                  : std::is_same_v<T, int32_t>  ? kCardlessI32
                                  : std::is_same_v<T, int64_t>  ? kCardlessI64
                                  : std::is_same_v<T, Half>     ? kCardlessF16
                                  : std::is_same_v<T, BFloat16> ? kCardlessBF16
                                  : std::is_same_v<T, float>    ? kCardlessF32
                                                                : kCardlessF64;

template <typename T>
using LaneOf = std::conditional_t<
    sizeof(T) == 8, T,
    std::conditional_t<IsFloat(kDtypeOf<T>), float, int32_t>>;

// Calls `body.template operator()<T>()` with the C++ type of `dtype`. Returns
// false instead if `dtype` is not in `kSet`.
template <DtypeSet kSet = kAnyDtype>
constexpr bool VisitDtype(Dtype dtype, auto&& body) {
  const auto visit = [&]<typename T>(std::type_identity<T>) {
    if constexpr (Contains(kSet, kDtypeOf<T>)) {
      if (dtype == kDtypeOf<T>) {
        body.template operator()<T>();
        return true;
      }
    }
    return false;
  };
  return [&]<typename... T>() {
    return (visit(std::type_identity<T>()) || ...);
  }.template operator()<float, BFloat16, Half, double, int64_t, int32_t,
                        int16_t, int8_t, uint8_t, bool>();
}

// One element's cast, with the results of PyTorch's CPU backend.
template <typename To, typename From>
To CastElement(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, bool>) {
    return static_cast<LaneOf<From>>(value) != 0;
  } else {
    return static_cast<To>(
        static_cast<LaneOf<To>>(static_cast<LaneOf<From>>(value)));
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_DTYPE_H_
