// The fallback runs an op on PyTorch's CPU kernel, with copies of its tensors.

#ifndef CARDLESS_CORE_ATEN_FALLBACK_FALLBACK_H_
#define CARDLESS_CORE_ATEN_FALLBACK_FALLBACK_H_

#include <ATen/core/stack.h>

#include <string_view>

#include "core/aten/device/arguments.h"

namespace c10 {
class OperatorHandle;
struct FunctionSchema;
}  // namespace c10

namespace cardless::aten {

// `reason` completes the error for CARDLESS_FALLBACK=error. `key` is the CPU's
// dispatch key for the tensors' layout. `on_host` are the arguments that the
// operator's plugin allows on the host.
void FallBack(const c10::OperatorHandle& op, torch::jit::Stack* stack,
              std::string_view reason,
              c10::DispatchKey key = c10::DispatchKey::CPU,
              ArgumentSet on_host = 0);

// Runs the call if it is an `index_put_` into a CPU tensor, and returns whether
// it is. Such a call reaches the device when only its indices are there.
bool PutOnHost(const c10::OperatorHandle& op, torch::jit::Stack* stack);

void FallBackForLackOfPlugin(const c10::OperatorHandle& op,
                             torch::jit::Stack* stack);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FALLBACK_FALLBACK_H_
