#include "core/aten/device/pinned_memory.h"

#include <c10/core/alignment.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/btree_map.h"
#include "absl/strings/str_cat.h"
#include "core/aten/compat.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/memory_stat.h"
#include "core/runtime/runtime.h"
#include "core/tools/sanitizer/sanitizer.h"
#include "sim/host_memory.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

// Aligned by hand: glibc's memalign does not reuse a freed block for one of the
// same size, so a queue of copies would take several times what it holds.
std::shared_ptr<void> AllocateAligned(size_t bytes) {
  size_t room = bytes + c10::gAlignment;
  void* start = std::malloc(room);
  if (start == nullptr)
    Throw(sim::HostOutOfMemory(absl::StrCat("cannot pin ", bytes, " bytes")));
  std::shared_ptr<void> block(start, std::free);
  return {std::move(block), std::align(c10::gAlignment, bytes, start, room)};
}

std::shared_ptr<void> NewMemory(size_t bytes) {
  runtime::Runtime* runtime = runtime::Runtime::IfStarted();
  std::shared_ptr<void> watched;
  // An absurd size goes to the heap, which gives the right error for it.
  if (runtime != nullptr && runtime->sanitizer() != nullptr &&
      bytes < size_t{1} << 60) {
    watched = runtime->sanitizer()->AllocatePinned(static_cast<int64_t>(bytes));
  }
  return watched != nullptr ? watched : AllocateAligned(bytes);
}

class Allocator final : public compat::HostAllocator {
 public:
  static Allocator& Get() {
    static absl::NoDestructor<Allocator> allocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, c10::kCPU};
    const std::shared_ptr<void> memory = NewMemory(bytes);
    const sim::MutexLock lock(mutex_);
    blocks_[static_cast<const std::byte*>(memory.get())] = {memory, bytes};
    Count(1, bytes);
    return {memory.get(), memory.get(), Free, c10::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  // A queued copy keeps its own block alive, so there is nothing to record.
  bool record_event(void* data, void*, c10::Stream) override {
    return Find(static_cast<const std::byte*>(data)) != nullptr;
  }

  // A freed block goes straight back to the host, so no cache is kept.
  void empty_cache() override {}

  at::HostStats get_stats() override {
    const PinnedStats ours = ReadStats(false, false);
    return compat::UncachedHostStats(ToStat(ours.blocks), ToStat(ours.bytes));
  }
  void reset_accumulated_stats() override { ReadStats(false, true); }
  void reset_peak_stats() override { ReadStats(true, false); }

  std::shared_ptr<const void> Find(const std::byte* address) {
    if (runtime::Runtime::InForkedChild()) return nullptr;
    const sim::MutexLock lock(mutex_);
    const auto found = blocks_.lower_bound(address);
    if (found == blocks_.end() ||
        address >= found->first + found->second.bytes) {
      return nullptr;
    }
    return found->second.memory;
  }

  PinnedStats ReadStats(bool reset_peaks, bool reset_totals) {
    const sim::MutexLock lock(mutex_);
    for (sim::Gauge* gauge : {&stats_.blocks, &stats_.bytes}) {
      if (reset_peaks) gauge->peak = gauge->current;
      if (reset_totals) gauge->added = gauge->removed = 0;
    }
    return stats_;
  }

 private:
  struct Block {
    std::shared_ptr<const void> memory;
    size_t bytes;
  };

  static void Free(void* address) {
    // In a forked child another thread may have held the lock.
    if (runtime::Runtime::InForkedChild()) return;
    Allocator& self = Get();
    const sim::MutexLock lock(self.mutex_);
    self.Count(-1, self.blocks_.extract(static_cast<const std::byte*>(address))
                       .mapped()
                       .bytes);
  }

  void Count(int64_t sign, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    stats_.blocks.Add(sign);
    stats_.bytes.Add(sign * static_cast<int64_t>(bytes));
  }

  // Freeing a block under it takes the sanitizer's lock.
  sim::Mutex mutex_;
  PinnedStats stats_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<const std::byte*, Block, std::greater<>> blocks_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace

c10::Allocator& PinnedAllocator() { return Allocator::Get(); }

void RegisterPinnedAllocator() {
  compat::RegisterHostAllocator(Allocator::Get());
}

PinnedStats ReadPinnedStats(bool reset_peaks, bool reset_totals) {
  return Allocator::Get().ReadStats(reset_peaks, reset_totals);
}

std::shared_ptr<const void> PinnedBlockAt(const void* address) {
  return Allocator::Get().Find(static_cast<const std::byte*>(address));
}

}  // namespace cardless::aten
