// From PyTorch's tensors and numbers to the operands of a launch.

#ifndef CARDLESS_CORE_ATEN_OPERAND_H_
#define CARDLESS_CORE_ATEN_OPERAND_H_

#include <ATen/core/TensorBase.h>
#include <c10/core/Scalar.h>
#include <c10/core/ScalarType.h>

#include <optional>

#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::aten {

// Nothing for a dtype that the ABI lacks.
std::optional<Dtype> ToDtype(at::ScalarType type);
// Throws for a code that is no dtype.
at::ScalarType ToScalarType(Dtype dtype);

// With no sizes or strides yet.
void SetMemory(sim::Operand& operand, const at::TensorBase& tensor,
               sim::Access access);
sim::Operand ToOperand(const at::TensorBase& tensor, sim::Access access);
// Broadcast to `shape`.
sim::Operand ToOperand(const at::TensorBase& tensor, sim::Access access,
                       at::IntArrayRef shape);

// `number` after a cast to `through`, in the lane type of that.
void Capture(sim::Operand& operand, const c10::Scalar& number, Dtype through);
// A parameter of an op in `dtype`. It has to be in range, but keeps the
// precision of the lanes.
void CaptureParameter(sim::Operand& operand, const c10::Scalar& number,
                      Dtype dtype);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_OPERAND_H_
