// A device that has failed or was stopped, and the memory that is suspect after
// its restart.

#ifndef CARDLESS_CORE_ATEN_DEVICE_FAULTS_H_
#define CARDLESS_CORE_ATEN_DEVICE_FAULTS_H_

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <string>

namespace cardless::aten {

// Until RestartDevice(), each launch on the device and each wait for it or for
// one of its streams throws `error`.
void HaltDevice(c10::DeviceIndex device, std::string error);
// Throws the error of a halted device.
void CheckNotHalted(c10::DeviceIndex device);
// Finishes the queued work, drops its errors, and lets the device run again.
void RestartDevice(c10::DeviceIndex device);

// Marks all that the device has allocated now. A copy into a storage clears its
// mark.
void MarkAllSuspect(c10::DeviceIndex device);
void ClearSuspect(const c10::Storage& storage);
bool IsSuspect(const c10::Storage& storage);
// Unless `error` is empty, a launch that uses marked memory throws it.
void RefuseSuspects(std::string error);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_FAULTS_H_
