// The few dtypes that most kernels compute in: fp32, fp64 and int64.

#ifndef CARDLESS_OPS_LIB_COMMON_WIDE_DTYPES_H_
#define CARDLESS_OPS_LIB_COMMON_WIDE_DTYPES_H_

#include "core/plugin/dtype.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Plans cast other dtypes to these first. The core's casts are faster than a
// kernel's own, and the kernel need not be instantiated for every dtype.
inline constexpr DtypeSet kWideNumbers = kWideFloats | 1 << kCardlessI64;

constexpr Dtype WideType(Dtype dtype) {
  return IsFloat(dtype) ? LaneType(dtype) : kCardlessI64;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_WIDE_DTYPES_H_
