#ifndef CARDLESS_CORE_ATEN_DEVICE_TRANSFER_H_
#define CARDLESS_CORE_ATEN_DEVICE_TRANSFER_H_

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

#include "sim/launch.h"

namespace torch {
class Library;
}

namespace cardless::aten {

// Copies within a device, between two, or to or from the host. It broadcasts
// and casts. `op` names the launch, and has to outlive it.
void Copy(const at::Tensor& to, const at::Tensor& from,
          bool non_blocking = false, std::string_view op = "aten::copy_");

// Returns the launch of a copy that has passed CheckCopy(), if it is no more
// than one launch on the tensors' own device.
std::optional<sim::Launch> PlanCopyWithinDevice(const at::Tensor& to,
                                                const at::Tensor& from,
                                                std::string_view op);

// Throws if Copy() would refuse the shapes, or the way that the two overlap.
void CheckCopy(const at::Tensor& to, const at::Tensor& from);

// Gives the present values of a CPU tensor that an operator was given. Copy()
// alone would read pinned memory only when the stream gets there, and by then
// the program may have changed it.
at::Tensor ReadHostArgument(const at::Tensor& tensor);

// Waits, and reads the first element.
at::Scalar ReadScalar(const at::Tensor& tensor);

// Registers copies and `item()`.
void RegisterTransfers(torch::Library& aten);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_TRANSFER_H_
