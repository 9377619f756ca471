// Device memory that several processes map.

#ifndef CARDLESS_CORE_ATEN_SHARED_MEMORY_H_
#define CARDLESS_CORE_ATEN_SHARED_MEMORY_H_

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <cstddef>

namespace cardless::aten {

// Moves the storage into a memory file, unless it is in one, and waits for its
// device. The descriptor belongs to the storage.
int Share(const c10::Storage& storage);

// Takes over a descriptor that Share() gave, in this or another process.
c10::Storage OpenShared(int descriptor, size_t bytes, c10::DeviceIndex device);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_SHARED_MEMORY_H_
