// at::native::cpu_fallback is not used: it mixes devices silently, cannot take
// a device's generator, and leaves the result on the host if the first argument
// is a CPU scalar.

#include "core/aten/fallback/fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/generator.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/transfer.h"
#include "core/aten/device/waits.h"
#include "core/aten/fallback/trusted_values.h"
#include "core/aten/fallback/uncomputed.h"
#include "core/aten/rules/rules.h"
#include "core/runtime/counters.h"
#include "sim/host_memory.h"

namespace cardless::aten {
namespace {

// Seeds a CPU generator from the device's, so that the device's seed decides
// the values.
at::Generator HostGenerator(const c10::IValue& generator, c10::Device device) {
  return at::detail::createCPUGenerator(FirstRandomWord(ReserveRandom(
      generator.isNone() ? at::Generator() : generator.toGenerator(),
      device.index())));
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

// The arguments of PyTorch's operators without a plugin that may be on the
// host.
constexpr std::pair<std::string_view, std::string_view> kHostArguments[] = {
    {"aten::_segment_reduce_backward", "lengths"},
    {"aten::quantized_gru", "batch_sizes"},
    {"aten::quantized_lstm", "batch_sizes"},
    {"aten::segment_reduce", "lengths"}};

// Another library's operator declares nothing, so any of its integer tensors
// may be lengths or indices that belong on the host.
ArgumentSet HostArgumentsOf(const c10::FunctionSchema& schema,
                            c10::ArrayRef<c10::IValue> arguments) {
  const bool is_foreign = NamespaceOf(schema.name()) != "aten";
  ArgumentSet on_host = 0;
  for (size_t i = 0; i < std::min<size_t>(arguments.size(), 64); ++i) {
    const std::pair<std::string_view, std::string_view> name(
        schema.name(), schema.arguments()[i].name());
    const bool is_integer_tensor =
        arguments[i].isTensor() && arguments[i].toTensor().defined() &&
        at::isIntegralType(arguments[i].toTensor().scalar_type(),
                           /*includeBool=*/false);
    if (is_foreign ? is_integer_tensor
                   : std::ranges::count(kHostArguments, name) > 0)
      on_host |= ArgumentSet{1} << i;
  }
  return on_host;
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
    // Some CPU kernels save more for the backward pass if an input requires a
    // gradient.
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

void FallBack(const c10::OperatorHandle& op, torch::jit::Stack* stack,
              std::string_view reason, c10::DispatchKey key,
              ArgumentSet on_host) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t count = schema.arguments().size();
  const auto arguments = torch::jit::last(*stack, count);
  const c10::Device device = CommonDevice(
      schema, arguments, on_host | HostArgumentsOf(schema, arguments));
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
  const bool lacks_values = LacksValues(originals);
  try {
    if (!lacks_values || !RunWithoutValues(op, *stack, originals, device))
      RunOnHost(op, stack, originals, device, key);
  } catch (const c10::Error& error) {
    // The CPU's allocator throws a plain c10::Error, so only the message tells.
    if (!absl::StrContains(error.msg(), "DefaultCPUAllocator")) throw;
    Throw(sim::HostOutOfMemory(schema.name() +
                               " runs on the CPU, and does not fit"));
  }
  ++runtime::CountersOf(schema.name()).fallback;
  if (lacks_values) {
    LeaveOutputsUncomputed(schema, originals,
                           torch::jit::last(*stack, schema.returns().size()));
  }
}

bool PutOnHost(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto arguments = std::span(*stack).last(schema.arguments().size());
  if (schema.name() != "aten::_index_put_impl_" ||
      !arguments[0].toTensor().is_cpu()) {
    return false;
  }
  const at::Tensor& values = arguments[2].toTensor();
  if (!values.is_cpu() && values.dim() > 0)
    ThrowDeviceMismatch(c10::kCPU, values.device());
  for (c10::IValue& value : arguments.subspan(1, 2))
    value = MapTensors(value, [](const at::Tensor& on) { return on.cpu(); });
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  return true;
}

void FallBackForLackOfPlugin(const c10::OperatorHandle& op,
                             torch::jit::Stack* stack) {
  UnderRules(op.schema(), *stack,
             [&] { FallBack(op, stack, "cardless has no plugin for it"); });
}

}  // namespace cardless::aten
