// Getting tensors ready for an operator that indexes.

#ifndef CARDLESS_OPS_LIB_INDEXING_OPERANDS_H_
#define CARDLESS_OPS_LIB_INDEXING_OPERANDS_H_

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A kernel cannot read a scalar that was left on the host.
inline Tensor Uploaded(Call call, Tensor tensor) {
  if (!Value(tensor).is_number()) return tensor;
  return call.Copy(call.Temporary(tensor.dtype(), {}), tensor);
}

inline Tensor AsVector(Tensor tensor) {
  return tensor.rank() == 0 ? tensor.Unsqueeze(0) : tensor;
}

// A new tensor of `value`, which has to fit the dtype.
inline Tensor Filled(Call call, Dtype dtype, const Shape& sizes, Value value) {
  return Invoke(call, "aten::fill_.Scalar", call.Temporary(dtype, sizes),
                value);
}

// A Scalar argument as a tensor of rank 0, which promotes as it does.
inline Tensor AsTensor(Call call, Value number) {
  return Filled(call, number.dtype(), {}, number);
}

inline void CheckIndexDtype(Call call, Tensor index, DtypeSet accepted) {
  call.Check(Contains(accepted, index.dtype()), "Expected dtype ",
             accepted == kAnyIndex ? "int32 or " : "",
             "int64 for index, but got ", index.dtype());
}

// `index` as the kernels take it.
inline Tensor LongIndex(Call call, Tensor index) {
  return call.Cast(Uploaded(call, index), kCardlessI64);
}

// A result that starts as a copy of `self`.
inline Tensor ContiguousResult(Call call, Tensor self) {
  return call.Copy(call.Result(0, self.dtype(), self.sizes()), self);
}

// The result of an operator that changes part of `self`: that itself if the
// call is in place, else a copy.
inline Tensor Updatable(Call call, Tensor self) {
  call.CheckApart(/*first=*/1);
  // Handles of one tensor share its array of sizes.
  const Tensor destination = call.Destination();
  if (!destination || destination.abi()->sizes != self.abi()->sizes)
    return ContiguousResult(call, self);

  return self;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_OPERANDS_H_
