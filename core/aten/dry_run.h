// What a dry run needs of the ops that do their work on the host.

#ifndef CARDLESS_CORE_ATEN_DRY_RUN_H_
#define CARDLESS_CORE_ATEN_DRY_RUN_H_

#include <ATen/core/Tensor.h>

#include <string_view>

namespace cardless::aten {

// Whether a dry run has left out its values. Never so outside one.
bool IsUncomputed(const at::Tensor& tensor);

// Queues a launch of `op` that leaves them out.
void LeaveUncomputed(const at::Tensor& tensor, std::string_view op);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DRY_RUN_H_
