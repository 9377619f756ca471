// How the operators that work on the host keep track of the tensors that a dry
// run has left without values.

#ifndef CARDLESS_CORE_ATEN_DEVICE_DRY_RUN_H_
#define CARDLESS_CORE_ATEN_DEVICE_DRY_RUN_H_

#include <ATen/core/Tensor.h>

#include <string_view>

namespace cardless::aten {

// Whether a dry run has left the tensor without values. It is always false
// outside a dry run.
bool IsUncomputed(const at::Tensor& tensor);

// Queues a launch of `op` that marks the tensor as having no values.
void LeaveUncomputed(const at::Tensor& tensor, std::string_view op);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_DRY_RUN_H_
