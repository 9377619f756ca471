#include "core/aten/allocator.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/aten/device.h"
#include "core/aten/errors.h"
#include "core/aten/registration.h"
#include "core/launch/kernels.h"

namespace cardless::aten {
namespace {

void FreeBlock(void* context) {
  // In a forked child another thread may have held the allocator's lock.
  if (runtime::Runtime::InForkedChild()) return;
  auto* block = static_cast<sim::Block*>(context);
  block->allocator().Free(block);
}

sim::Operand Bytes(sim::Access access, const void* data, size_t count,
                   const sim::Block* block) {
  return {.access = access,
          .dtype = kCardlessU8,
          .element_bytes = 1,
          .allocation = block != nullptr ? block->id() : sim::kHostMemory,
          .data = static_cast<std::byte*>(const_cast<void*>(data)),
          .sizes = {static_cast<int64_t>(count)},
          .strides = {1}};
}

void QueueCopy(sim::Operand to, sim::Operand from) {
  sim::Launch launch = {.op = "aten::copy_",
                        .operands = {std::move(to), std::move(from)}};
  launch::PlanCopy(Runtime().compiler(launch::CompileMode::kPrecompiled),
                   launch);
  Submit(CurrentStream(-1), std::move(launch));
}

class Allocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const c10::Device device(kDeviceType, CurrentDevice());
    sim::Stream& stream = CurrentStream(device.index());
    if (bytes == 0) return {nullptr, device};
    const auto size = static_cast<int64_t>(
        std::min<size_t>(bytes, std::numeric_limits<int64_t>::max()));
    sim::Block* block =
        Check(SimDevice(device.index()).allocator().Allocate(size, stream));
    return {block->data(), block, FreeBlock, device};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    if (bytes == 0) return;
    QueueCopy(Bytes(sim::Access::kWrite, to, bytes, nullptr),
              Bytes(sim::Access::kRead, from, bytes, nullptr));
  }

  bool initialized() override {
    return runtime::Runtime::IfStarted() != nullptr;
  }

  void emptyCache(c10::MempoolId_t) override {
    if (!initialized()) return;
    sim::Machine& machine = Runtime().machine();
    for (int i = 0; i < machine.device_count(); ++i) {
      machine.device(i).allocator().EmptyCache();
    }
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    if (sim::Block* block = BlockOf(data)) {
      block->allocator().RecordUse(block, SimStream(stream));
    }
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(
      c10::DeviceIndex device) override {
    const auto convert = [](const sim::Gauge& gauge) {
      return c10::CachingAllocator::StatArray{
          {{gauge.current, gauge.peak, gauge.added, gauge.removed}}};
    };
    const sim::MemoryStats ours = SimDevice(device).allocator().stats();
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes = convert(ours.allocated_bytes);
    stats.active_bytes = convert(ours.active_bytes);
    stats.reserved_bytes = convert(ours.reserved_bytes);
    return stats;
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    SimDevice(device).allocator().ResetTotals();
  }
  void resetPeakStats(c10::DeviceIndex device) override {
    SimDevice(device).allocator().ResetPeaks();
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const sim::Allocator& allocator = SimDevice(device).allocator();
    return {allocator.capacity() - allocator.stats().reserved_bytes.current,
            allocator.capacity()};
  }
};

}  // namespace

c10::Allocator& DeviceAllocator() {
  static auto* const allocator = new Allocator;
  return *allocator;
}

void RegisterAllocator() { c10::SetAllocator(kDeviceType, &DeviceAllocator()); }

sim::Block* BlockOf(const c10::DataPtr& data) {
  return data.cast_context<sim::Block>(FreeBlock);
}

void ResizeStorage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(),
              "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr data = DeviceAllocator().allocate(bytes);
  if (const size_t kept = std::min(bytes, storage.nbytes()); kept > 0) {
    QueueCopy(Bytes(sim::Access::kWrite, data.get(), kept, BlockOf(data)),
              Bytes(sim::Access::kRead, storage.data(), kept,
                    BlockOf(storage.data_ptr())));
  }
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
}

}  // namespace cardless::aten
