// Helpers for the arguments of a boxed call.

#ifndef CARDLESS_CORE_ATEN_ARGUMENTS_H_
#define CARDLESS_CORE_ATEN_ARGUMENTS_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <c10/core/Device.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace cardless::aten {

// The one device that the call's tensors are on. Throws, as the card would, if
// there are two, or if a CPU tensor is more than a scalar to read.
c10::Device CommonDevice(const c10::FunctionSchema& schema,
                         c10::ArrayRef<c10::IValue> arguments);

[[noreturn]] void ThrowDeviceMismatch(c10::Device first, c10::Device second);

// `value` with `convert` applied to each defined tensor in it.
c10::IValue MapTensors(
    const c10::IValue& value,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> convert);

inline bool IsWritten(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// The arguments but for the `out=` tensors that receive the results.
std::span<const c10::Argument> InputsOf(const c10::FunctionSchema& schema);

// "aten::add.Tensor" has the name "aten::add", in the namespace "aten".
c10::OperatorName ParseName(std::string_view overload);
std::string NamespaceOf(std::string_view name);

// The argument that a result is, for an in-place or `out=` form.
std::optional<size_t> DestinationOf(const c10::FunctionSchema& schema,
                                    size_t result);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_ARGUMENTS_H_
