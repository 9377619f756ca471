// PyTorch runs a device's backward pass on a thread of its own. Waking that
// thread, and then the caller again, takes longer than a small model's
// gradients do. So the pass runs on the caller's thread if nothing could tell.
// A pass with a user's code in it keeps its thread, since that code would not
// see the caller's thread-local state on the card either.

#ifndef CARDLESS_CORE_ATEN_DEVICE_BACKWARD_THREAD_H_
#define CARDLESS_CORE_ATEN_DEVICE_BACKWARD_THREAD_H_

#include <ATen/core/Tensor.h>

#include <span>

#include "absl/functional/function_ref.h"

namespace cardless::aten {

// Each operator calls this. A graph does not show which of its saved tensors
// have hooks, as activation checkpointing gives them, so their first use ends
// the shortcut for the whole process.
void WatchSavedTensorHooks();

// Calls `backward`, which starts a pass from `roots`.
void RunBackwardFrom(std::span<const at::Tensor> roots,
                     absl::FunctionRef<void()> backward);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_BACKWARD_THREAD_H_
