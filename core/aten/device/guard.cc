// libtorch's generic code reaches the card's devices, streams and events
// through this file.

#include "core/aten/device/guard.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>
#include <memory>

#include "core/aten/compat.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/waits.h"

namespace cardless::aten {
namespace {

// libtorch holds an event as a `void*`. Each record gives the event a new
// signal, so that an earlier wait keeps its meaning.
struct Event {
  std::shared_ptr<sim::Signal> signal;
  bool is_timed = false;
};

const std::shared_ptr<sim::Signal>& SignalOf(void* event) {
  return static_cast<Event*>(event)->signal;
}

struct Guard final : compat::DeviceGuardImpl {
  c10::DeviceType type() const override { return kDeviceType; }

  c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(runtime::Runtime::DeviceCount());
  }
  c10::Device getDevice() const override {
    return {kDeviceType, CurrentDevice()};
  }
  void setDevice(c10::Device device) const override {
    SetCurrentDevice(device.index());
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.index() < deviceCount()) setDevice(device);
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }
  void synchronizeDevice(c10::DeviceIndex device) const override {
    SynchronizeDevice(device);
  }

  c10::Stream getStream(c10::Device device) const override {
    return TorchStream(CurrentStream(device.index()));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return TorchStream(SimDevice(device.index()).stream(0));
  }
  c10::Stream getNewStream(c10::Device device, int) const override {
    return TorchStream(SimDevice(device.index()).NextPooledStream());
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream before = getStream(stream.device());
    SetCurrentStream(SimStream(stream));
    return before;
  }
  void* StreamHandle(c10::Stream stream) const override {
    return aten::StreamHandle(stream);
  }
  bool queryStream(const c10::Stream& stream) const override {
    return Query(SimStream(stream));
  }
  bool isStreamCapturing(const c10::Stream& stream) const override {
    return GraphCapture::Of(SimStream(stream)) != nullptr;
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    SynchronizeStream(SimStream(stream));
  }
  void recordDataPtrOnStream(const c10::DataPtr& data,
                             const c10::Stream& stream) const override {
    DeviceAllocator().recordStream(data, stream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag flag) const override {
    TORCH_CHECK(device == -1 || device == stream.device_index(),
                "Event device index ", +device,
                " does not match recording stream's device index ",
                +stream.device_index(), ".");
    auto signal = Record(SimStream(stream));
    if (*event == nullptr) *event = new Event;
    static_cast<Event*>(*event)->signal = std::move(signal);
    static_cast<Event*>(*event)->is_timed =
        flag == c10::EventFlag::BACKEND_DEFAULT;
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event == nullptr) return;
    Await(SimStream(stream), SignalOf(event));
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || Query(*SignalOf(event));
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) SynchronizeSignal(*SignalOf(event));
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    TORCH_CHECK(
        start != nullptr && end != nullptr,
        "Both events must be recorded before calculating elapsed time.");
    TORCH_CHECK_VALUE(
        static_cast<Event*>(start)->is_timed &&
            static_cast<Event*>(end)->is_timed,
        "Both events must be created with argument 'enable_timing=True'.");
    SynchronizeSignal(*SignalOf(start));
    SynchronizeSignal(*SignalOf(end));
    return std::chrono::duration<double, std::milli>(SignalOf(end)->time() -
                                                     SignalOf(start)->time())
        .count();
  }
};

}  // namespace

void* StreamHandle(c10::Stream stream) {
  const bool is_null =
      stream.id() == 0 && runtime::Runtime::vendor().default_stream_is_null;
  return is_null ? nullptr : &SimStream(stream);
}

void RegisterGuard() {
  c10::impl::DeviceGuardImplRegistrar(kDeviceType, new Guard);
}

}  // namespace cardless::aten
