#include "core/aten/device/allocator.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/memory_stat.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/raw_pointers.h"
#include "core/aten/device/shared_memory.h"
#include "core/launch/kernels.h"
#include "core/tools/observer.h"
#include "core/tools/sanitizer/sanitizer.h"
#include "sim/bytes.h"

namespace cardless::aten {
namespace {

std::atomic<StackSource> stack_on_allocation = nullptr;
std::atomic<StackSource> stack_on_free = nullptr;

OutOfMemoryObserver on_out_of_memory = nullptr;

sim::Pool default_pool;
// For each device, the pool that this thread uses in place of `default_pool`.
thread_local std::array<std::optional<sim::Pool>, sim::Machine::kMaxDevices>
    chosen_pools;

sim::Stack StackFrom(StackSource source) {
  return source == nullptr ? nullptr : source();
}

sim::Pool PoolFor(const sim::Stream& stream) {
  if (const auto& chosen = chosen_pools[stream.device()]) return *chosen;
  sim::Pool pool = default_pool;
  if (const GraphCapture* capture = GraphCapture::Of(stream))
    pool.id = capture->pool();
  return pool;
}

// A negative `change` is a free that the allocator has not counted yet.
void TellProfiler(const sim::Block& block, int64_t change) {
  if (!c10::memoryProfilingEnabled()) return;
  const sim::MemoryStats stats = block.allocator().stats();
  c10::reportMemoryUsageToProfiler(
      block.data(), change,
      stats.current(sim::MemoryStats::kAllocatedBytes) +
          std::min<int64_t>(change, 0),
      stats.current(sim::MemoryStats::kReservedBytes),
      {kDeviceType, static_cast<c10::DeviceIndex>(block.allocator().device())});
}

void FreeBlock(void* context) {
  // In a forked child another thread may have held the allocator's lock.
  if (runtime::Runtime::InForkedChild()) return;
  FreeOnceReturned(static_cast<sim::Block*>(context), [](sim::Block* block) {
    tools::Observers::ForEach(
        [&](tools::Observer& each) { each.OnFree(*block); });
    TellProfiler(*block, -block->size());
    block->allocator().Free(block, StackFrom(stack_on_free));
  });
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

class CardAllocator final : public compat::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const c10::Device device(kDeviceType, CurrentDevice());
    sim::Stream& stream = CurrentStream(device.index());
    if (bytes == 0) return {nullptr, device};
    TORCH_CHECK_WITH(OutOfMemoryError, bytes < size_t{1} << 60,
                     runtime::Runtime::vendor().card,
                     " out of memory. Tried to allocate more than 1EB memory.");
    const auto size = static_cast<int64_t>(bytes);
    // Collecting takes a system call for each lent block, so only large
    // allocations do it.
    if (size >= sim::kMiB) CollectLentBlocks();
    const absl::StatusOr<sim::Block*> found =
        SimDevice(device.index())
            .allocator()
            .Allocate(size, stream, PoolFor(stream),
                      StackFrom(stack_on_allocation));
    if (absl::IsResourceExhausted(found.status()) &&
        on_out_of_memory != nullptr)
      on_out_of_memory(device.index(), size);
    sim::Block* block = Check(found);
    tools::Observers::ForEach(
        [&](tools::Observer& each) { each.OnAllocate(*block, size); });
    TellProfiler(*block, block->size());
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

  void emptyCache(compat::PoolId) override {
    if (!initialized()) return;
    CollectLentBlocks();
    sim::Machine& machine = Runtime().machine();
    for (int i = 0; i < machine.device_count(); ++i) {
      // The card waits for its streams here, and programs may count on that.
      Check(machine.scheduler().SynchronizeDevice(i));
      machine.device(i).allocator().EmptyCache();
      tools::Observers::ForEach(
          [&](tools::Observer& each) { each.OnHostSaw(&machine.device(i)); });
    }
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    if (sim::Block* block = BlockOf(data)) {
      block->allocator().RecordUse(block, SimStream(stream));
    }
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(
      c10::DeviceIndex device) override {
    using sim::MemoryStats;
    CollectLentBlocks();
    const MemoryStats ours = SimDevice(device).allocator().stats();
    const auto each = [&](MemoryStats::Measure measure) {
      const auto& [all, small, large] = ours.gauges[measure];
      return c10::CachingAllocator::StatArray{ToStat(all), ToStat(small),
                                              ToStat(large)};
    };
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocation = each(MemoryStats::kAllocations);
    stats.allocated_bytes = each(MemoryStats::kAllocatedBytes);
    stats.requested_bytes = each(MemoryStats::kRequestedBytes);
    stats.active = each(MemoryStats::kActiveBlocks);
    stats.active_bytes = each(MemoryStats::kActiveBytes);
    stats.segment = each(MemoryStats::kSegments);
    stats.reserved_bytes = each(MemoryStats::kReservedBytes);
    stats.inactive_split = each(MemoryStats::kSplitBlocks);
    stats.inactive_split_bytes = each(MemoryStats::kSplitBytes);
    stats.oversize_allocations = ToStat(ours.oversize_allocations);
    stats.oversize_segments = ToStat(ours.oversize_segments);
    stats.num_alloc_retries = ours.retries;
    stats.num_ooms = ours.failures;
    stats.num_device_alloc = stats.segment[0].allocated;
    stats.num_device_free = stats.segment[0].freed;
    const int64_t max_split = SimDevice(device).allocator().options().max_split;
    stats.max_split_size =
        max_split == sim::AllocatorOptions::kUnlimited ? -1 : max_split;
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
    return {allocator.capacity() -
                allocator.stats().current(sim::MemoryStats::kReservedBytes),
            allocator.capacity()};
  }
};

}  // namespace

compat::DeviceAllocator& DeviceAllocator() {
  static auto* const allocator = new CardAllocator;
  return *allocator;
}

void RegisterAllocator() { c10::SetAllocator(kDeviceType, &DeviceAllocator()); }

void SetOutOfMemoryObserver(OutOfMemoryObserver observer) {
  on_out_of_memory = observer;
}

void SetStackSources(StackSource on_allocation, StackSource on_free) {
  stack_on_allocation = on_allocation;
  stack_on_free = on_free;
}

std::optional<sim::Pool> ExchangePool(c10::DeviceIndex device,
                                      std::optional<sim::Pool> pool) {
  return std::exchange(chosen_pools[SimDevice(device).index()], pool);
}

bool HasChosenPool() {
  return std::ranges::any_of(chosen_pools,
                             [](const auto& pool) { return pool.has_value(); });
}

void ReplaceAllocator(const sim::Pool& pool) {
  sim::Machine& machine = Runtime().machine();
  for (int i = 0; i < machine.device_count(); ++i) {
    TORCH_CHECK(machine.device(i).allocator().stats().current(
                    sim::MemoryStats::kReservedBytes) == 0,
                "Can't swap an already initialized allocator");
  }
  for (int i = 0; i < machine.device_count(); ++i)
    machine.device(i).allocator().SetOptions(
        {.vendor = &runtime::Runtime::vendor(), .caches = false});
  default_pool = pool;
}

at::TensorBase NewTensor(at::IntArrayRef sizes, at::IntArrayRef strides,
                         at::ScalarType dtype, c10::Device device) {
  if (device.is_meta()) {
    return strides.empty()
               ? at::detail::empty_meta(sizes, dtype)
               : at::detail::empty_strided_meta(sizes, strides, dtype);
  }
  constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);
  if (strides.empty()) {
    return at::detail::empty_generic(sizes, &DeviceAllocator(), kKeys, dtype,
                                     std::nullopt);
  }
  return at::detail::empty_strided_generic(sizes, strides, &DeviceAllocator(),
                                           kKeys, dtype);
}

sim::Block* BlockOf(const c10::DataPtr& data) {
  return data.cast_context<sim::Block>(FreeBlock);
}

void MarkUnwritten(const c10::DataPtr& data) {
  auto* sanitizer = Runtime().sanitizer();
  // A dry run leaves most tensors unwritten, so a finding would mean nothing.
  if (sanitizer != nullptr && data && Runtime().dry_run() == nullptr)
    sanitizer->MarkUnwritten(data.get());
}

void ResizeStorage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(),
              "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr data = DeviceAllocator().allocate(bytes);
  MarkUnwritten(data);
  if (const size_t kept = std::min(bytes, storage.nbytes()); kept > 0) {
    QueueCopy(Bytes(sim::Access::kWrite, data.get(), kept, BlockOf(data)),
              Bytes(sim::Access::kRead, storage.data(), kept,
                    BlockOf(storage.data_ptr())));
  }
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
  WatchForRawPointer(storage);
}

}  // namespace cardless::aten
