#ifndef CARDLESS_CORE_ATEN_COMPLEX_H_
#define CARDLESS_CORE_ATEN_COMPLEX_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace cardless::aten {

// Plugins have no complex dtypes. But the magnitude that follows most Fourier
// transforms is an op on real parts, so this runs it as that. Returns whether
// the call was one.
bool RunOnParts(const c10::FunctionSchema& schema, torch::jit::Stack& stack);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_COMPLEX_H_
