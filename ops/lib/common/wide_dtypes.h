#ifndef CARDLESS_OPS_LIB_COMMON_WIDE_DTYPES_H_
#define CARDLESS_OPS_LIB_COMMON_WIDE_DTYPES_H_

#include "core/plugin/dtype.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The dtypes that kernels compute in. The host's casts are quicker than a
// kernel's own, and spare it an instance for each dtype.
inline constexpr DtypeSet kWideNumbers = kWideFloats | 1 << kCardlessI64;

constexpr Dtype WideType(Dtype dtype) {
  return IsFloat(dtype) ? LaneType(dtype) : kCardlessI64;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_WIDE_DTYPES_H_
