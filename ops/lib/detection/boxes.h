#ifndef CARDLESS_OPS_LIB_DETECTION_BOXES_H_
#define CARDLESS_OPS_LIB_DETECTION_BOXES_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr DtypeSet kCoordinates = 1 << kCardlessF16 | kWideFloats;

// Rows that start with x1, y1, x2, y2, unless the operator says otherwise.
inline void AcceptBoxes(Call call, const char* name, Layout boxes,
                        int64_t columns = 4, DtypeSet dtypes = kCoordinates) {
  AcceptDtypes(call, name, boxes, dtypes);
  AcceptRank(call, name, boxes, 2);
  AcceptShape(call, name, boxes, {boxes.size(0), columns});
}

// NaN is none.
inline bool IsIndex(double place, int64_t count) {
  return place >= 0 && place < static_cast<double>(count);
}

inline Tensor Column(Tensor matrix, int64_t index) {
  return matrix.Narrow(1, index, 1);
}

// Contiguous. Boxes are few, so their kernels are built for double alone.
inline Tensor AsDoubles(Call call, Tensor tensor) {
  return call.Copy(call.Temporary(kCardlessF64, tensor.sizes()), tensor);
}

// Contiguous, and a copy only if it has to be.
inline Tensor Packed(Call call, Tensor tensor, Dtype dtype) {
  return call.Reshape(call.Cast(tensor, dtype), tensor.sizes());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_DETECTION_BOXES_H_
