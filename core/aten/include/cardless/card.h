// What the core offers to an extension's host code. Both include this file, and
// it is installed with the other headers of extensions.

#ifndef CARDLESS_CARD_H_
#define CARDLESS_CARD_H_

#include <c10/core/DeviceType.h>
#include <c10/core/Stream.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace cardless::extension {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

// The class of the guard that the core registers for the device.
struct CardInterface : c10::impl::DeviceGuardImplInterface {
  // Gives the stream's address. Only recent releases of c10 can ask for it.
  virtual void* StreamHandle(c10::Stream stream) const = 0;
};

}  // namespace cardless::extension

#endif  // CARDLESS_CARD_H_
