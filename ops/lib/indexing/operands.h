// Helpers that prepare the inputs and results of indexing operators.

#ifndef CARDLESS_OPS_LIB_INDEXING_OPERANDS_H_
#define CARDLESS_OPS_LIB_INDEXING_OPERANDS_H_

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Copies a CPU scalar tensor to the device, where a kernel can read it. Any
// other tensor is returned as it is.
inline Tensor Uploaded(Call call, Tensor tensor) {
  if (!Value(tensor).is_number()) return tensor;
  return call.Copy(call.Temporary(tensor.dtype(), {}), tensor);
}

inline Tensor AsVector(Tensor tensor) {
  return tensor.rank() == 0 ? tensor.Unsqueeze(0) : tensor;
}

// Returns a new tensor filled with `value`, which has to fit the dtype.
inline Tensor Filled(Call call, Dtype dtype, const Shape& sizes, Value value) {
  return Invoke(call, "aten::fill_.Scalar", call.Temporary(dtype, sizes),
                value);
}

// Converts a Scalar argument to a tensor of rank 0, which takes part in type
// promotion much as the Scalar would.
inline Tensor AsTensor(Call call, Value number) {
  return Filled(call, number.dtype(), {}, number);
}

inline void CheckIndexDtype(Call call, Tensor index, DtypeSet accepted) {
  call.Check(Contains(accepted, index.dtype()), "Expected dtype ",
             accepted == kAnyIndex ? "int32 or " : "",
             "int64 for index, but got ", index.dtype());
}

// Returns `index` as an int64 tensor on the device, as the kernels need it.
inline Tensor LongIndex(Call call, Tensor index) {
  return call.Cast(Uploaded(call, index), kCardlessI64);
}

// Allocates the first result as a contiguous copy of `self`.
inline Tensor ContiguousResult(Call call, Tensor self) {
  return call.Copy(call.Result(0, self.dtype(), self.sizes()), self);
}

// Returns the tensor to write for an operator that changes part of `self`. That
// is `self` for the in-place variant, and otherwise a copy of it.
inline Tensor Updatable(Call call, Tensor self) {
  call.CheckApart(/*first=*/1);
  // Two handles refer to the same tensor if they share their array of sizes.
  const Tensor destination = call.Destination();
  if (!destination || destination.abi()->sizes != self.abi()->sizes)
    return ContiguousResult(call, self);

  return self;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_OPERANDS_H_
