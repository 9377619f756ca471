// Describes the range of numbers that a dtype can represent.

#ifndef CARDLESS_OPS_LIB_COMMON_VALUE_RANGE_H_
#define CARDLESS_OPS_LIB_COMMON_VALUE_RANGE_H_

#include <cstdint>

#include "core/plugin/dtype.h"

namespace cardless {
inline namespace CARDLESS_ISA {

class ValueRange {
 public:
  explicit ValueRange(Dtype dtype) : dtype_(dtype) {}

  // Returns the number of binary digits of precision, not counting the sign.
  int digits() const {
    if (IsFloat(dtype_)) return 1 - __builtin_ilogb(LimitsOf(dtype_).epsilon);
    return dtype_ == kCardlessBool ? 1 : 8 * SizeOf(dtype_) - is_signed();
  }

  // Returns the greatest n such that the dtype represents every integer from 0
  // to n exactly.
  int64_t last_whole() const {
    return static_cast<int64_t>((uint64_t{1} << digits()) - !IsFloat(dtype_));
  }

  bool Holds(double value) const {
    if (IsFloat(dtype_))
      return __builtin_fabs(value) <= LimitsOf(dtype_).greatest;
    const auto greatest = static_cast<double>(last_whole());
    return value <= greatest && value >= (is_signed() ? -greatest - 1 : 0);
  }

 private:
  bool is_signed() const {
    return dtype_ != kCardlessBool && dtype_ != kCardlessU8;
  }

  Dtype dtype_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_VALUE_RANGE_H_
