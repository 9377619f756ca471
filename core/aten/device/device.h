// Each thread's current device and streams.

#ifndef CARDLESS_CORE_ATEN_DEVICE_DEVICE_H_
#define CARDLESS_CORE_ATEN_DEVICE_DEVICE_H_

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include "core/runtime/runtime.h"
#include "sim/machine.h"
#include "sim/stream.h"

namespace cardless::aten {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

inline bool IsOurs(c10::Device device) { return device.type() == kDeviceType; }

// Gives the process's runtime, and starts it if need be.
runtime::Runtime& Runtime();

c10::DeviceIndex CurrentDevice();
void SetCurrentDevice(c10::DeviceIndex device);

// Here and below, -1 means the current device, and a device that does not exist
// throws.
c10::DeviceIndex ResolveDevice(c10::DeviceIndex device);
sim::Device& SimDevice(c10::DeviceIndex device);

sim::Stream& CurrentStream(c10::DeviceIndex device);
void SetCurrentStream(const sim::Stream& stream);
sim::Stream& SimStream(const c10::Stream& stream);
c10::Stream TorchStream(const sim::Stream& stream);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_DEVICE_H_
