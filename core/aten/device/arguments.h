// Helpers for the arguments of a boxed call.

#ifndef CARDLESS_CORE_ATEN_DEVICE_ARGUMENTS_H_
#define CARDLESS_CORE_ATEN_DEVICE_ARGUMENTS_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <c10/core/Device.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace cardless::aten {

// Bit i stands for argument i of a schema.
using ArgumentSet = uint64_t;

// The one device that the call's tensors are on. As the card would, it throws
// if there are two. A CPU tensor is allowed only as a scalar that is read, or
// as one of the arguments in `on_host`.
c10::Device CommonDevice(const c10::FunctionSchema& schema,
                         c10::ArrayRef<c10::IValue> arguments,
                         ArgumentSet on_host);

[[noreturn]] void ThrowDeviceMismatch(c10::Device first, c10::Device second);

// Gives `value` with `convert` applied to each defined tensor in it.
c10::IValue MapTensors(
    const c10::IValue& value,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> convert);

inline bool IsWritten(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// Whether a result is a view of an argument.
bool MakesView(const c10::FunctionSchema& schema);

// Gives the arguments without the `out=` tensors that receive the results.
std::span<const c10::Argument> InputsOf(const c10::FunctionSchema& schema);

// "aten::add.Tensor" has the name "aten::add", in the namespace "aten".
c10::OperatorName ParseName(std::string_view overload);
std::string NamespaceOf(std::string_view name);

// Gives the index of the argument that an in-place or `out=` variant returns as
// this result.
std::optional<size_t> DestinationOf(const c10::FunctionSchema& schema,
                                    size_t result);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_ARGUMENTS_H_
