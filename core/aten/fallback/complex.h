#ifndef CARDLESS_CORE_ATEN_FALLBACK_COMPLEX_H_
#define CARDLESS_CORE_ATEN_FALLBACK_COMPLEX_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace cardless::aten {

// No built-in plugin takes complex tensors. But `abs` of one, which follows
// most Fourier transforms, is `hypot` of its real and imaginary parts, so this
// runs it as that. Returns whether the call was such an `abs`.
bool RunOnParts(const c10::FunctionSchema& schema, torch::jit::Stack& stack);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FALLBACK_COMPLEX_H_
