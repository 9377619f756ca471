// Device functions for an extension's host code.
//
// These headers reach the card through c10's generic device interface, so an
// extension links only to libtorch. They use nothing newer than C++17, which
// build scripts often ask for.

#ifndef CARDLESS_DEVICE_H_
#define CARDLESS_DEVICE_H_

#include <c10/core/Device.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/Exception.h>

#include "cardless/card.h"

namespace cardless::extension {

inline const CardInterface& Card() {
  return *static_cast<const CardInterface*>(
      c10::impl::getDeviceGuardImpl(kDeviceType));
}

// An index of -1 means the current device.
inline c10::Device DeviceAt(c10::DeviceIndex index) {
  return index == -1 ? Card().getDevice() : c10::Device(kDeviceType, index);
}

inline c10::Device Checked(c10::Device device) {
  TORCH_CHECK(device.type() == kDeviceType, "Expected a device of type ",
              c10::DeviceTypeName(kDeviceType, true), ", but got ", device,
              ".");
  return device;
}

// What both vendors' namespaces hold under these names.
namespace common {

inline c10::DeviceIndex device_count() noexcept { return Card().deviceCount(); }
inline c10::DeviceIndex current_device() { return Card().getDevice().index(); }
inline void set_device(c10::DeviceIndex index) {
  Card().setDevice(DeviceAt(index));
}
inline void device_synchronize() { Card().synchronizeDevice(current_device()); }

}  // namespace common
}  // namespace cardless::extension

#endif  // CARDLESS_DEVICE_H_
