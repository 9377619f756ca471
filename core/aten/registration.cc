#include "core/aten/registration.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <torch/library.h>

#include <vector>

#include "core/aten/compat.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/generator.h"
#include "core/aten/device/guard.h"
#include "core/aten/device/library.h"
#include "core/aten/device/pinned_memory.h"
#include "core/aten/device/transfer.h"
#include "core/aten/dispatch/attention_choice.h"
#include "core/aten/dispatch/foreach.h"
#include "core/aten/dispatch/recurrent_layers.h"
#include "core/aten/dispatch/tensor_ops.h"
#include "core/aten/fallback/fallback.h"
#include "core/aten/fallback/layouts.h"
#include "core/aten/profiling/profiler.h"

namespace cardless::aten {
namespace {

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return deviceCount() > 0; }
  void init() const override { Runtime(); }
  bool hasPrimaryContext(c10::DeviceIndex) const override {
    return runtime::Runtime::IfStarted() != nullptr;
  }

  c10::DeviceIndex deviceCount() const override {
    return static_cast<c10::DeviceIndex>(runtime::Runtime::DeviceCount());
  }
  c10::DeviceIndex getCurrentDevice() const override { return CurrentDevice(); }
  void setCurrentDevice(c10::DeviceIndex device) const override {
    SetCurrentDevice(device);
  }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    const c10::DeviceIndex before = CurrentDevice();
    SetCurrentDevice(device);
    return before;
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  const at::Generator& getDefaultGenerator(
      c10::DeviceIndex device) const override {
    return DefaultGenerator(device);
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return NewGenerator(device);
  }

  bool isPinnedPtr(const void* data) const override {
    return PinnedBlockAt(data) != nullptr;
  }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    return &PinnedAllocator();
  }

  void resizePrivateUse1Bytes(const c10::Storage& storage,
                              size_t bytes) const override {
    ResizeStorage(storage, bytes);
  }
};

std::vector<c10::OperatorHandle> AtenOperators() {
  std::vector<c10::OperatorHandle> ops;
  for (const auto& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!name.name.starts_with("aten::")) continue;
    if (auto op = c10::Dispatcher::singleton().findSchema(name))
      ops.push_back(*op);
  }
  return ops;
}

}  // namespace

// What is registered is never destroyed: tensors may outlive static objects.
void RegisterDevice() {
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  RegisterGuard();
  RegisterAllocator();
  RegisterPinnedAllocator();
  RegisterProfiler();
  compat::EnsureAutogradFallback();
  torch::Library& aten = NewLibrary("aten");
  RegisterTensorOps(aten);
  RegisterTransfers(aten);
  const std::vector<c10::OperatorHandle> ops = AtenOperators();
  RegisterForeachForms(aten, ops);
  RegisterAttentionChoice();
  RegisterRecurrentLayers();
  RegisterLayouts(ops);
  NewLibrary("_", c10::DispatchKey::AutocastPrivateUse1)
      .fallback(torch::CppFunction::makeFallthrough());
  NewLibrary("_").fallback(
      torch::CppFunction::makeFromBoxedFunction<FallBackForLackOfPlugin>());
}

}  // namespace cardless::aten
