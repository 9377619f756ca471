#ifndef CARDLESS_CORE_ATEN_ALLOCATOR_H_
#define CARDLESS_CORE_ATEN_ALLOCATOR_H_

#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>

#include <cstddef>
#include <optional>

#include "sim/allocator.h"

namespace cardless::aten {

// Allocates on the current device, for its current stream.
c10::Allocator& DeviceAllocator();

// It hears of each request that the card has no room for, before the error.
using OutOfMemoryObserver = void (*)(c10::DeviceIndex device, int64_t bytes);
void SetOutOfMemoryObserver(OutOfMemoryObserver observer);

// Where the program is, for a memory history. Null captures nothing.
using StackSource = sim::Stack (*)();
void SetStackSources(StackSource on_allocation, StackSource on_free);

// Sends this thread's allocations on `device` to `pool`, or with none to the
// default one. Returns where they went before.
std::optional<sim::Pool> ExchangePool(c10::DeviceIndex device,
                                      std::optional<sim::Pool> pool);

// Sends each allocation and free to the pool's own functions, with no cache.
// Throws once memory is in use.
void ReplaceAllocator(const sim::Pool& pool);

// Null for empty storage, and for memory that is not the allocator's.
sim::Block* BlockOf(const c10::DataPtr& data);

// Tells the sanitizer that the program got this memory with no values in it.
void MarkUnwritten(const c10::DataPtr& data);

// Keeps the contents, in stream order.
void ResizeStorage(const c10::Storage& storage, size_t bytes);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_ALLOCATOR_H_
