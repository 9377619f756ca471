// Checks and conversions that the detection operators share.

#ifndef CARDLESS_OPS_LIB_DETECTION_BOXES_H_
#define CARDLESS_OPS_LIB_DETECTION_BOXES_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks that `boxes` is a float matrix with one box per row.
inline void AcceptBoxes(Call call, const char* name, Layout boxes,
                        int64_t columns = 4) {
  AcceptDtypes(call, name, boxes, kFloats);
  AcceptRank(call, name, boxes, 2);
  AcceptShape(call, name, boxes, {boxes.size(0), columns});
}

// Returns whether `place` lies in [0, count). NaN does not.
inline bool IsIndex(double place, int64_t count) {
  return place >= 0 && place < static_cast<double>(count);
}

inline Tensor Column(Tensor matrix, int64_t index) {
  return matrix.Narrow(1, index, 1);
}

// Returns a contiguous float64 copy. Tensors of boxes are small, so their
// kernels are compiled only for double.
inline Tensor AsDoubles(Call call, Tensor tensor) {
  return call.Copy(call.Temporary(kCardlessF64, tensor.sizes()), tensor);
}

// Returns `tensor` contiguous and in `dtype`, copying only if necessary.
inline Tensor Packed(Call call, Tensor tensor, Dtype dtype) {
  return call.Reshape(call.Cast(tensor, dtype), tensor.sizes());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_DETECTION_BOXES_H_
