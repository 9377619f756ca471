// The fallback's part in a dry run, which must not compute with tensors that it
// has left without values.

#ifndef CARDLESS_CORE_ATEN_FALLBACK_UNCOMPUTED_H_
#define CARDLESS_CORE_ATEN_FALLBACK_UNCOMPUTED_H_

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <span>

namespace cardless::aten {

// Whether a dry run has left any tensor among `arguments` without values.
bool LacksValues(std::span<const c10::IValue> arguments);

// Pushes results that have the right shapes and no values. Returns false for an
// operator that cannot tell those shapes without values.
bool RunWithoutValues(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                      std::span<const c10::IValue> originals,
                      c10::Device device);

// Notes that the results, and the arguments that the call wrote, lack values
// too.
void LeaveOutputsUncomputed(const c10::FunctionSchema& schema,
                            std::span<const c10::IValue> arguments,
                            c10::ArrayRef<c10::IValue> results);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FALLBACK_UNCOMPUTED_H_
