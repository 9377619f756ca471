#ifndef CARDLESS_CORE_ATEN_DEVICE_ALLOCATOR_H_
#define CARDLESS_CORE_ATEN_DEVICE_ALLOCATOR_H_

#include <ATen/core/TensorBase.h>
#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>

#include <cstddef>
#include <optional>

#include "core/aten/compat.h"
#include "sim/allocator.h"

namespace cardless::aten {

// Allocates on the current device, for its current stream.
compat::DeviceAllocator& DeviceAllocator();

void RegisterAllocator();

// The observer is told of each allocation that the card has no room for, just
// before the error is thrown.
using OutOfMemoryObserver = void (*)(c10::DeviceIndex device, int64_t bytes);
void SetOutOfMemoryObserver(OutOfMemoryObserver observer);

// A source gives the program's call stack for the memory history. With a null
// source, no stacks are recorded.
using StackSource = sim::Stack (*)();
void SetStackSources(StackSource on_allocation, StackSource on_free);

// Sends this thread's allocations on `device` to `pool`, or to the default pool
// if that is absent. Returns the pool that was chosen before.
std::optional<sim::Pool> ExchangePool(c10::DeviceIndex device,
                                      std::optional<sim::Pool> pool);

// Whether this thread has chosen a pool on any device.
bool HasChosenPool();

// Sends each allocation and free to the pool's own functions, with no cache.
// Throws once memory is in use.
void ReplaceAllocator(const sim::Pool& pool);

// An uninitialised tensor on `device`, which is the current one or meta. Empty
// `strides` mean contiguous.
at::TensorBase NewTensor(at::IntArrayRef sizes, at::IntArrayRef strides,
                         at::ScalarType dtype, c10::Device device);

// Gives null for an empty storage, and for memory that is not the allocator's.
sim::Block* BlockOf(const c10::DataPtr& data);

// Tells the sanitizer that the program got this memory with no values in it.
void MarkUnwritten(const c10::DataPtr& data);

// Reallocates the storage, and copies its contents in stream order.
void ResizeStorage(const c10::Storage& storage, size_t bytes);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_ALLOCATOR_H_
