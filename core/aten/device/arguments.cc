#include "core/aten/device/arguments.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "core/aten/device/device.h"

namespace cardless::aten {

c10::IValue MapTensors(
    const c10::IValue& value,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> convert) {
  if (value.isTensor() && value.toTensor().defined()) {
    return convert(value.toTensor());
  }
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) {
    list.push_back(MapTensors(item, convert));
  }
  return list;
}

void ThrowDeviceMismatch(c10::Device first, c10::Device second) {
  TORCH_CHECK(false,
              "Expected all tensors to be on the same device, but found at "
              "least two devices, ",
              first, " and ", second, "!");
}

c10::Device CommonDevice(const c10::FunctionSchema& schema,
                         c10::ArrayRef<c10::IValue> arguments,
                         ArgumentSet on_host) {
  std::optional<c10::Device> common;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto visit = [&](const c10::IValue& value) {
      if (!value.isTensor() || !value.toTensor().defined()) return;
      const at::Tensor& tensor = value.toTensor();
      const c10::Argument& argument = schema.arguments()[i];
      if (tensor.is_cpu() && ((tensor.dim() == 0 && !IsWritten(argument)) ||
                              (i < 64 && (on_host >> i & 1) != 0))) {
        return;
      }
      if (common && *common != tensor.device()) {
        ThrowDeviceMismatch(*common, tensor.device());
      }
      common = tensor.device();
    };
    if (arguments[i].isList()) {
      for (const c10::IValue& item : arguments[i].toListRef()) visit(item);
    } else {
      visit(arguments[i]);
    }
  }
  if (common && (IsOurs(*common) || common->is_meta())) return *common;

  // A factory has no tensor, but has a device argument.
  for (const c10::IValue& argument : arguments) {
    if (argument.isDevice() && IsOurs(argument.toDevice())) {
      return {kDeviceType, ResolveDevice(argument.toDevice().index())};
    }
  }
  const c10::Device current(kDeviceType, CurrentDevice());
  if (common) ThrowDeviceMismatch(*common, current);
  return current;
}

std::span<const c10::Argument> InputsOf(const c10::FunctionSchema& schema) {
  std::span inputs(schema.arguments());
  for (size_t result = schema.returns().size(); result-- > 0;) {
    if (DestinationOf(schema, result) == inputs.size() - 1 &&
        inputs.back().is_out())
      inputs = inputs.first(inputs.size() - 1);
  }
  return inputs;
}

bool MakesView(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !IsWritten(result);
  });
}

c10::OperatorName ParseName(std::string_view overload) {
  std::pair<std::string, std::string> parts =
      absl::StrSplit(overload, absl::MaxSplits('.', 1));
  return {std::move(parts.first), std::move(parts.second)};
}

std::string NamespaceOf(std::string_view name) {
  return std::string(name.substr(0, name.find(':')));
}

std::optional<size_t> DestinationOf(const c10::FunctionSchema& schema,
                                    size_t result) {
  const c10::Argument& returned = schema.returns()[result];
  if (!IsWritten(returned)) return std::nullopt;
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias != nullptr && *alias == *returned.alias_info()) return i;
  }
  return std::nullopt;
}

}  // namespace cardless::aten
