#ifndef CARDLESS_CORE_ATEN_ALLOCATOR_H_
#define CARDLESS_CORE_ATEN_ALLOCATOR_H_

#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>

#include <cstddef>

#include "sim/allocator.h"

namespace cardless::aten {

// Allocates on the current device, for its current stream.
c10::Allocator& DeviceAllocator();

// Null for empty storage, and for memory that is not the allocator's.
sim::Block* BlockOf(const c10::DataPtr& data);

// Keeps the contents, in stream order.
void ResizeStorage(const c10::Storage& storage, size_t bytes);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_ALLOCATOR_H_
