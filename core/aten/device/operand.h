// Converts PyTorch's tensors and numbers to the operands of a launch.

#ifndef CARDLESS_CORE_ATEN_DEVICE_OPERAND_H_
#define CARDLESS_CORE_ATEN_DEVICE_OPERAND_H_

#include <ATen/core/TensorBase.h>
#include <c10/core/Scalar.h>
#include <c10/core/ScalarType.h>

#include <cstdint>
#include <optional>

#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::aten {

// Gives nothing unless formulas can compute with the dtype.
std::optional<Dtype> ToDtype(at::ScalarType type);
// Gives nothing unless it is one of the storage dtypes in the set `accepted`.
std::optional<Dtype> ToStorageDtype(at::ScalarType type, uint64_t accepted);
// Throws for a code that is no dtype.
at::ScalarType ToScalarType(Dtype dtype);

// Sets all of the operand but its sizes and strides.
void SetMemory(sim::Operand& operand, const at::TensorBase& tensor,
               sim::Access access);
sim::Operand ToOperand(const at::TensorBase& tensor, sim::Access access);
// The operand is `tensor` broadcast to `shape`.
sim::Operand ToOperand(const at::TensorBase& tensor, sim::Access access,
                       at::IntArrayRef shape);

// Copies `number` into the operand. It is first rounded to `through`, and then
// stored in that dtype's lane type.
void CaptureNumber(sim::Operand& operand, const c10::Scalar& number,
                   Dtype through);
// Copies a scalar parameter of an op that computes in `dtype`. The number has
// to be in that dtype's range, but keeps the precision of the lane type.
void CaptureParameter(sim::Operand& operand, const c10::Scalar& number,
                      Dtype dtype);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_OPERAND_H_
