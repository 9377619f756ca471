#ifndef CARDLESS_CORE_ATEN_DEVICE_GUARD_H_
#define CARDLESS_CORE_ATEN_DEVICE_GUARD_H_

#include <c10/core/Stream.h>

namespace cardless::aten {

// Gives the address by which the vendor's toolkit would know the stream.
void* StreamHandle(c10::Stream stream);

// Gives libtorch's generic code access to devices, streams and events.
void RegisterGuard();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_GUARD_H_
