// Host memory that queued copies may use after the call has returned.

#ifndef CARDLESS_CORE_ATEN_DEVICE_PINNED_MEMORY_H_
#define CARDLESS_CORE_ATEN_DEVICE_PINNED_MEMORY_H_

#include <c10/core/Allocator.h>

#include <memory>

#include "sim/memory_report.h"

namespace cardless::aten {

c10::Allocator& PinnedAllocator();
// Makes PinnedAllocator() the host allocator of `torch.accelerator`.
void RegisterPinnedAllocator();

struct PinnedStats {
  sim::Gauge blocks;
  sim::Gauge bytes;
};

// Resets the peaks or the totals if asked, and then reads the statistics.
PinnedStats ReadPinnedStats(bool reset_peaks, bool reset_totals);

// The pinned block that holds `address`, or null. A launch that keeps this
// keeps the memory, even if its tensor is gone.
std::shared_ptr<const void> PinnedBlockAt(const void* address);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_PINNED_MEMORY_H_
