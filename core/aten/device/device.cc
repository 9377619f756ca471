#include "core/aten/device/device.h"

#include <c10/util/Exception.h>

#include <array>

#include "core/aten/device/errors.h"

namespace cardless::aten {
namespace {

struct ThreadState {
  c10::DeviceIndex device = 0;
  std::array<int, sim::Machine::kMaxDevices> streams = {};
};
thread_local ThreadState current;

[[noreturn]] void ThrowNoSuchDevice(int device) {
  TORCH_CHECK(false, "Invalid device id ", device, ": this machine has ",
              runtime::Runtime::DeviceCount(), " ",
              c10::get_privateuse1_backend(),
              " devices. CARDLESS_DEVICES sets their number.");
}

}  // namespace

runtime::Runtime& Runtime() {
  runtime::Runtime* runtime = runtime::Runtime::IfStarted();
  return *(runtime != nullptr ? runtime : Check(runtime::Runtime::Start()));
}

c10::DeviceIndex CurrentDevice() { return current.device; }

void SetCurrentDevice(c10::DeviceIndex device) {
  current.device = ResolveDevice(device);
}

c10::DeviceIndex ResolveDevice(c10::DeviceIndex device) {
  if (device == -1) return current.device;
  if (device < 0 || device >= runtime::Runtime::DeviceCount())
    ThrowNoSuchDevice(device);
  return device;
}

sim::Device& SimDevice(c10::DeviceIndex device) {
  sim::Machine& machine = Runtime().machine();
  if (device == -1) device = current.device;
  if (device < 0 || device >= machine.device_count()) ThrowNoSuchDevice(device);
  return machine.device(device);
}

sim::Stream& CurrentStream(c10::DeviceIndex device) {
  sim::Device& card = SimDevice(device);
  return card.stream(current.streams[card.index()]);
}

void SetCurrentStream(const sim::Stream& stream) {
  current.streams[stream.device()] = stream.id();
}

sim::Stream& SimStream(const c10::Stream& stream) {
  TORCH_CHECK(IsOurs(stream.device()) && stream.id() >= 0 &&
                  stream.id() < sim::Device::kStreams,
              "There is no ", stream, " on the simulated card.");
  return SimDevice(stream.device_index()).stream(static_cast<int>(stream.id()));
}

c10::Stream TorchStream(const sim::Stream& stream) {
  const c10::Device device(kDeviceType,
                           static_cast<c10::DeviceIndex>(stream.device()));
  return c10::Stream(c10::Stream::UNSAFE, device, stream.id());
}

}  // namespace cardless::aten
