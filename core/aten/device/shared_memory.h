// Device memory that several processes map.

#ifndef CARDLESS_CORE_ATEN_DEVICE_SHARED_MEMORY_H_
#define CARDLESS_CORE_ATEN_DEVICE_SHARED_MEMORY_H_

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <cstdint>
#include <utility>

#include "sim/allocator.h"

namespace cardless::aten {

// Waits for the storage's device, and lends out its memory, which keeps its
// address. Returns a new descriptor of a memory file, and the storage's offset
// in that. The memory is not reused while the descriptor or a duplicate is
// open.
std::pair<int, int64_t> Share(const c10::Storage& storage);

// Takes over a descriptor that Share() gave, in this or another process.
c10::Storage OpenShared(int descriptor, int64_t offset, int64_t bytes,
                        c10::DeviceIndex device);

// Calls `free` once no other process uses the block: now, or in a later call of
// CollectLentBlocks(). Until then the block counts as allocated, as on the
// card.
void FreeOnceReturned(sim::Block* block, void (*free)(sim::Block*));
void CollectLentBlocks();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_SHARED_MEMORY_H_
