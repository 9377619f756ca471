// Some of PyTorch's CPU kernels trust the values in a tensor, and crash on a
// bad one. So the fallback checks those values first.

#ifndef CARDLESS_CORE_ATEN_FALLBACK_TRUSTED_VALUES_H_
#define CARDLESS_CORE_ATEN_FALLBACK_TRUSTED_VALUES_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

namespace cardless::aten {

// The tensors among `arguments` are on the CPU.
void CheckTrustedValues(const c10::FunctionSchema& schema,
                        c10::ArrayRef<c10::IValue> arguments);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FALLBACK_TRUSTED_VALUES_H_
