#ifndef CARDLESS_CORE_TOOLS_SANITIZER_SANITIZER_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_SANITIZER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "absl/container/inlined_vector.h"
#include "core/launch/footprint.h"
#include "core/tools/observer.h"
#include "core/tools/sanitizer/history.h"
#include "core/tools/sanitizer/order.h"
#include "core/tools/sanitizer/pinned_watch.h"
#include "core/tools/sanitizer/shadow.h"
#include "sim/allocator.h"
#include "sim/launch.h"
#include "sim/machine.h"
#include "sim/stream.h"

namespace cardless::tools::sanitizer {

// Reports the hazards among the launches, allocations and waits that it
// observes. A process has at most one, and never destroys it. Thread-safe.
class Sanitizer : public Observer {
 public:
  void OnLaunch(sim::Launch& launch) override;
  // It may wrap the launch's kernel, but does not change what that computes.
  void OnQueue(const sim::Stream& stream, sim::Launch& launch) override;
  void OnHostSaw(Awaited work) override;
  void OnAllocate(const sim::Block& block, int64_t bytes) override;
  void OnFree(const sim::Block& block) override;

  // A new block counts as written until this is called with its address.
  void MarkUnwritten(const void* data);
  // Another process or a raw pointer may write the block from now on, so it
  // counts as written.
  void OnShare(const void* data);

  // Gives null if the memory cannot be watched, and the caller then uses the
  // heap.
  std::shared_ptr<void> AllocatePinned(int64_t bytes);

 private:
  // A block of a device, or of pinned memory.
  struct Region {
    // Whether `operand` is a view of this very block, and not of an earlier
    // tenant of its addresses.
    bool Owns(const sim::Operand& operand) const;
    // A write that is not a launch of this process would not update a shadow.
    bool may_have_shadow() const { return !is_pinned && !is_shared; }

    const std::byte* data;
    int64_t size;
    sim::AllocationId allocation = sim::kHostMemory;
    History history;
    // It is null if every byte is known once the queued launches have run.
    std::shared_ptr<Shadow> shadow;
    bool is_pinned = false;
    bool is_shared = false;
    // How much was spent on races that depend on indices.
    int64_t bytes_settled = 0;
  };

  using Regions = absl::InlinedVector<Region*, 8>;

  Region* RegionAt(const void* address);
  Regions RegionsIn(launch::Footprint range);
  // Gives a view of each block that the launch may reach through a table of
  // addresses, which are those whose address the program has asked for.
  sim::Operands HiddenOperands(const sim::Launch& launch) const;
  static void Follow(sim::Launch& launch, std::span<Region* const> regions);

  // It guards all the other members. It is taken after the scheduler's lock,
  // and before that of `pinned_`.
  std::mutex mutex_;
  Order order_;
  std::map<const void*, Region, std::greater<>> regions_;
  // The touches of blocks that were freed while another stream might still use
  // them.
  History orphans_;
  PinnedWatch pinned_;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_SANITIZER_H_
