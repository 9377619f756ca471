// at::native::cpu_fallback is not used: it mixes devices silently, cannot take
// a device's generator, and leaves the result on the host if the first argument
// is a CPU scalar.

#include "core/aten/fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "core/aten/arguments.h"
#include "core/aten/capture.h"
#include "core/aten/device.h"
#include "core/aten/dry_run.h"
#include "core/aten/errors.h"
#include "core/aten/generator.h"
#include "core/aten/queue.h"
#include "core/aten/rules.h"
#include "core/aten/transfer.h"
#include "core/aten/trusted_values.h"
#include "core/runtime/counters.h"
#include "sim/host_memory.h"

namespace cardless::aten {
namespace {

// So that the device's seed, and not the host's, decides the values.
at::Generator HostGenerator(const c10::IValue& generator, c10::Device device) {
  uint32_t seed = 0;
  RandomBits(ReserveRandom(
                 generator.isNone() ? at::Generator() : generator.toGenerator(),
                 device.index()),
             0, 1, &seed);
  return at::detail::createCPUGenerator(seed);
}

void WriteBack(const at::Tensor& tensor, const at::Tensor& result) {
  if (tensor.is_nested() || tensor.is_sparse()) {
    tensor.copy_(result);
  } else if (tensor.layout() != at::kStrided) {
    tensor.resize_as_sparse_(result.to(tensor.device())).copy_(result);
  } else {
    Copy(tensor.resize_(result.sizes()), result);
  }
}

bool IsGenerator(const c10::Argument& argument) {
  return c10::GeneratorType::get()->isSubtypeOf(*argument.type()) &&
         argument.type()->kind() != c10::TypeKind::AnyType;
}

// For a dry run: gives the results their shapes and no values. Returns false
// for an op that cannot tell those without values.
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

void RunOnHost(const c10::OperatorHandle& op, torch::jit::Stack* stack,
               std::span<const c10::IValue> originals, c10::Device device,
               c10::DispatchKey key) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t count = originals.size();
  // A tensor that is passed twice stays one tensor.
  absl::flat_hash_map<const c10::TensorImpl*, at::Tensor> copies;
  const auto host_copy = [&](const at::Tensor& tensor) {
    const auto [copy, is_new] =
        copies.try_emplace(tensor.unsafeGetTensorImpl());
    if (is_new) copy->second = tensor.cpu();
    // Some kernels go by it, in what they keep for the backward pass.
    if (tensor.requires_grad() && !tensor.is_cpu())
      copy->second.set_requires_grad(true);
    return copy->second;
  };
  for (size_t i = 0; i < count; ++i) {
    if (originals[i].isDevice()) {
      stack->emplace_back(c10::Device(c10::kCPU));
    } else if (IsGenerator(schema.arguments()[i])) {
      stack->emplace_back(HostGenerator(originals[i], device));
    } else {
      stack->push_back(MapTensors(originals[i], host_copy));
    }
  }

  CheckTrustedValues(schema, torch::jit::last(*stack, count));
  op.redispatchBoxed(c10::DispatchKeySet(key), stack);

  for (size_t i = 0; i < count; ++i) {
    if (!IsWritten(schema.arguments()[i])) continue;
    MapTensors(originals[i], [&](const at::Tensor& tensor) {
      if (!tensor.is_cpu()) WriteBack(tensor, host_copy(tensor));
      return tensor;
    });
  }
  const size_t results = schema.returns().size();
  for (size_t i = 0; i < results; ++i) {
    c10::IValue& result = torch::jit::peek(*stack, i, results);
    const auto destination = DestinationOf(schema, i);
    result = destination ? originals[*destination]
                         : MapTensors(result, [&](const at::Tensor& tensor) {
                             return tensor.to(device);
                           });
  }
}

}  // namespace

bool MakesView(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !IsWritten(result);
  });
}

void FallBack(const c10::OperatorHandle& op, torch::jit::Stack* stack,
              std::string_view reason, c10::DispatchKey key) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t count = schema.arguments().size();
  const c10::Device device =
      CommonDevice(schema, torch::jit::last(*stack, count));
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(key),
                              schema.operator_name(), " cannot run on ", device,
                              ": ", reason,
                              ", and there is no CPU kernel to fall back on.");
  TORCH_CHECK_NOT_IMPLEMENTED(
      !Runtime().settings().fallback_is_error, schema.operator_name(),
      " would run on PyTorch's CPU kernel, which CARDLESS_FALLBACK=error "
      "forbids: ",
      reason, ".");
  TORCH_CHECK_NOT_IMPLEMENTED(!MakesView(schema), schema.operator_name(),
                              " makes a view, which cardless lacks.");
  RefuseToCapture(CurrentStream(device.index()),
                  schema.name() + ", which it runs on the CPU,");

  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const LiftedRules lifted;
  const Staging staging;
  const UnseenWaits unseen;
  const std::vector<c10::IValue> originals = torch::jit::pop(*stack, count);
  bool lacks_values = false;
  for (const c10::IValue& original : originals) {
    MapTensors(original, [&](const at::Tensor& tensor) {
      lacks_values |= IsUncomputed(tensor);
      return tensor;
    });
  }
  try {
    if (!lacks_values || !RunWithoutValues(op, *stack, originals, device))
      RunOnHost(op, stack, originals, device, key);
  } catch (const c10::Error& error) {
    // The CPU's allocator has no type of error of its own.
    if (!absl::StrContains(error.msg(), "DefaultCPUAllocator")) throw;
    Throw(sim::HostOutOfMemory(schema.name() +
                               " runs on the CPU, and does not fit"));
  }
  ++runtime::CountersOf(schema.name()).fallback;
  if (!lacks_values) return;

  const auto leave = [&](const at::Tensor& tensor) {
    if (!tensor.is_cpu()) LeaveUncomputed(tensor, schema.name());
    return tensor;
  };
  for (size_t i = 0; i < count; ++i) {
    if (IsWritten(schema.arguments()[i])) MapTensors(originals[i], leave);
  }
  for (const c10::IValue& result :
       torch::jit::last(*stack, schema.returns().size()))
    MapTensors(result, leave);
}

void FallBackForLackOfPlugin(const c10::OperatorHandle& op,
                             torch::jit::Stack* stack) {
  UnderRules(op.schema(), *stack,
             [&] { FallBack(op, stack, "cardless has no plugin for it"); });
}

}  // namespace cardless::aten
