#include "core/aten/fallback/uncomputed.h"

#include <ATen/ops/empty_strided.h>

#include <cstddef>
#include <exception>
#include <span>

#include "core/aten/device/arguments.h"
#include "core/aten/device/dry_run.h"

namespace cardless::aten {

bool LacksValues(std::span<const c10::IValue> arguments) {
  bool lacks_values = false;
  for (const c10::IValue& argument : arguments) {
    MapTensors(argument, [&](const at::Tensor& tensor) {
      lacks_values |= IsUncomputed(tensor);
      return tensor;
    });
  }
  return lacks_values;
}

bool RunWithoutValues(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                      std::span<const c10::IValue> originals,
                      c10::Device device) {
  const c10::FunctionSchema& schema = op.schema();
  const auto like = [](c10::Device where) {
    return [where](const at::Tensor& tensor) {
      return at::empty_strided(tensor.sizes(), tensor.strides(),
                               tensor.options().device(where));
    };
  };
  torch::jit::Stack shapes;
  try {
    for (const c10::IValue& original : originals) {
      shapes.push_back(original.isDevice() ? c10::Device(c10::kMeta)
                       : original.isGenerator()
                           ? c10::IValue()
                           : MapTensors(original, like(c10::kMeta)));
    }
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Meta), &shapes);
  } catch (const std::exception&) {
    return false;
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    const auto destination = DestinationOf(schema, i);
    stack.push_back(destination ? originals[*destination]
                                : MapTensors(shapes[i], like(device)));
    if (destination && shapes[i].isTensor())
      stack.back().toTensor().resize_(shapes[i].toTensor().sizes());
  }
  return true;
}

void LeaveOutputsUncomputed(const c10::FunctionSchema& schema,
                            std::span<const c10::IValue> arguments,
                            c10::ArrayRef<c10::IValue> results) {
  const auto leave = [&](const at::Tensor& tensor) {
    if (!tensor.is_cpu()) LeaveUncomputed(tensor, schema.name());
    return tensor;
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (IsWritten(schema.arguments()[i])) MapTensors(arguments[i], leave);
  }
  for (const c10::IValue& result : results) MapTensors(result, leave);
}

}  // namespace cardless::aten
