#ifndef CARDLESS_CORE_SANITIZER_SANITIZER_H_
#define CARDLESS_CORE_SANITIZER_SANITIZER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "absl/container/inlined_vector.h"
#include "core/launch/footprint.h"
#include "core/sanitizer/history.h"
#include "core/sanitizer/order.h"
#include "core/sanitizer/pinned_watch.h"
#include "core/sanitizer/shadow.h"
#include "sim/allocator.h"
#include "sim/launch.h"
#include "sim/machine.h"
#include "sim/stream.h"

namespace cardless::sanitizer {

// Is told of each launch, allocation and wait, and reports the hazards among
// them. A process has at most one, for good. Thread-safe.
class Sanitizer {
 public:
  // As it is queued. It may change the launch, but not what that does.
  void OnLaunch(const sim::Stream& stream, sim::Launch& launch);

  // A new block counts as written, until MarkUnwritten().
  void OnAllocate(const sim::Block& block, int64_t bytes);
  void MarkUnwritten(const void* data);
  void OnFree(const sim::Block& block);
  // Another process may write the block from now on, so it counts as written.
  void OnShare(const void* data);

  // Null if the memory cannot be watched, so that the caller uses the heap.
  std::shared_ptr<void> AllocatePinned(int64_t bytes);

  // The program has waited for it, or has been told that it is done.
  void HostSaw(const sim::Stream& stream);
  void HostSaw(const sim::Signal& signal);
  void HostSaw(const sim::Device& device);

 private:
  // A block of a device, or of pinned memory.
  struct Region {
    // Whether `operand` is a view of this very block, and not of an earlier
    // tenant of its addresses.
    bool Owns(const sim::Operand& operand) const;
    // Writes that are no launches of this process would not reach a shadow.
    bool may_have_shadow() const { return !is_pinned && !is_shared; }

    const std::byte* data;
    int64_t size;
    sim::AllocationId allocation = sim::kHostMemory;
    History history;
    std::shared_ptr<Shadow> shadow;  // Null if all will be known.
    bool is_pinned = false;
    bool is_shared = false;
    int64_t bytes_settled = 0;  // Spent on races that depend on indices.
  };

  using Regions = absl::InlinedVector<Region*, 8>;

  Region* RegionAt(const void* address);
  Regions RegionsIn(launch::Footprint range);
  static void Follow(sim::Launch& launch, std::span<Region* const> regions);
  void ForgetWhatHostSaw();

  std::mutex mutex_;
  Order order_;
  std::map<const void*, Region, std::greater<>> regions_;
  // Of blocks that were freed while another stream might still use them.
  History orphans_;
  PinnedWatch pinned_;
};

}  // namespace cardless::sanitizer

#endif  // CARDLESS_CORE_SANITIZER_SANITIZER_H_
