// Registers and starts the device, and binds the calls that PyTorch's generic
// API lacks.

#include "core/aten/device/device.h"

#include <pthread.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/Event.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/utils/device_lazy_init.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "core/aten/device/generator.h"
#include "core/aten/device/guard.h"
#include "core/aten/device/sleep.h"
#include "core/aten/device/waits.h"
#include "core/aten/registration.h"
#include "core/runtime/runtime.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using runtime::Runtime;

double ElapsedTime(py::handle start, py::handle end) {
  const auto finished = [](py::handle object) -> const c10::Event& {
    TORCH_CHECK_TYPE(PyObject_TypeCheck(object.ptr(), &THPEventType),
                     "expected an event");
    const c10::Event& event = reinterpret_cast<THPEvent*>(object.ptr())->event;
    event.synchronize();
    return event;
  };
  return finished(start).elapsedTime(finished(end));
}

}  // namespace

void BindDevice(py::module_& module) {
  module.def("register_device", [](const std::string& vendor_name) {
    const sim::Vendor* vendor = sim::FindVendor(vendor_name);
    TORCH_CHECK(vendor != nullptr, "sim/vendors has no vendor ", vendor_name);
    Runtime::SetVendor(*vendor);
    InstallWaitHooks();
    aten::RegisterDevice();
  });
  module.def("start", [] {
    aten::Runtime();
    DrainAtTermination();
    // In a forked child, PyTorch then starts the device again, and gets the
    // error about forks.
    [[maybe_unused]] static const int kHandler =
        pthread_atfork(nullptr, nullptr, [] {
          torch::utils::set_requires_device_init(aten::kDeviceType, true);
        });
  });
  module.attr("STREAMS_PER_DEVICE") = sim::Device::kStreams;
  module.def("is_started", [] { return Runtime::IfStarted() != nullptr; });
  module.def("in_forked_child", Runtime::InForkedChild);
  module.def("device_count", Runtime::DeviceCount);
  module.def("current_device", [] { return int{aten::CurrentDevice()}; });
  module.def("set_device", aten::SetCurrentDevice);
  module.def("synchronize", aten::SynchronizeDevice);
  module.def("set_sync_debug_mode", aten::SetSyncDebugMode);
  module.def("sync_debug_mode", aten::SyncDebugMode);
  module.def("elapsed_time", ElapsedTime);
  module.def("stream_handle", [](c10::Stream stream) {
    return reinterpret_cast<uintptr_t>(aten::StreamHandle(stream));
  });
  module.def("sleep", [](int64_t nanoseconds) {
    aten::Sleep(aten::CurrentStream(-1), std::chrono::nanoseconds(nanoseconds));
  });
  module.def("busy_seconds", [](c10::DeviceIndex device) {
    return std::chrono::duration<double>(
               aten::Runtime().scheduler().BusyTime(device))
        .count();
  });
  module.def("default_generator", [](c10::DeviceIndex device) {
    return py::reinterpret_steal<py::object>(
        THPGenerator_Wrap(aten::DefaultGenerator(device)));
  });
}

}  // namespace cardless::python
