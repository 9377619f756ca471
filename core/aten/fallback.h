// Running an op on PyTorch's CPU kernel, with copies of its tensors.

#ifndef CARDLESS_CORE_ATEN_FALLBACK_H_
#define CARDLESS_CORE_ATEN_FALLBACK_H_

#include <ATen/core/stack.h>

#include <string_view>

namespace c10 {
class OperatorHandle;
}  // namespace c10

namespace cardless::aten {

// `reason` completes the error for CARDLESS_FALLBACK=error.
void FallBack(const c10::OperatorHandle& op, torch::jit::Stack* stack,
              std::string_view reason);

inline void FallBackForLackOfPlugin(const c10::OperatorHandle& op,
                                    torch::jit::Stack* stack) {
  FallBack(op, stack, "cardless has no plugin for it");
}

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FALLBACK_H_
