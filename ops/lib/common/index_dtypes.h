// The sets of dtypes that index tensors may have.

#ifndef CARDLESS_OPS_LIB_COMMON_INDEX_DTYPES_H_
#define CARDLESS_OPS_LIB_COMMON_INDEX_DTYPES_H_

#include "core/plugin/dtype.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr DtypeSet kIntIndex = 1 << kCardlessI32;
inline constexpr DtypeSet kLongIndex = 1 << kCardlessI64;
// The card accepts int32 indices in some places where the CPU requires int64.
inline constexpr DtypeSet kAnyIndex = kIntIndex | kLongIndex;

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_INDEX_DTYPES_H_
