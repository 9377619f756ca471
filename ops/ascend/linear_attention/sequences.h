// Checks that the operators on sequences with a recurrent state share.

#ifndef CARDLESS_OPS_ASCEND_LINEAR_ATTENTION_SEQUENCES_H_
#define CARDLESS_OPS_ASCEND_LINEAR_ATTENTION_SEQUENCES_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// These operators accumulate in fp32, so they cannot take float64.
inline constexpr DtypeSet kSequenceDtypes = kHalves | 1 << kCardlessF32;

// Returns an optional vector of at least `count` integers as contiguous int32.
inline Tensor IntegerVector(Call call, const char* name, Tensor tensor,
                            int64_t count) {
  if (!tensor) return tensor;
  AcceptDtypes(call, name, tensor, kAnyIndex);
  call.Check(tensor.numel() >= count, "`", name, "` has the shape ",
             tensor.sizes(), ", but needs ", count, " elements");
  return call.Flatten(call.Cast(tensor, kCardlessI32));
}

// Returns whether a value on the device is in its range, and fails if not.
inline bool IsInRange(Run run, const char* name, int64_t value, int64_t least,
                      int64_t most) {
  if (value >= least && value <= most) return true;
  run.Fail(kCardlessIndexError, "`", name, "` holds ", value, ", but only ",
           least, " to ", most, " are accepted there");
  return false;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_LINEAR_ATTENTION_SEQUENCES_H_
