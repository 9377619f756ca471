// cardless._C: what the Python packages need that PyTorch's generic device API
// does not reach.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Event.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/utils/device_lazy_init.h>

#include <chrono>
#include <cstdint>
#include <exception>

#include "core/aten/autocast.h"
#include "core/aten/device.h"
#include "core/aten/errors.h"
#include "core/aten/generator.h"
#include "core/aten/queue.h"
#include "core/aten/registration.h"
#include "core/runtime/counters.h"
#include "core/runtime/runtime.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using launch::CompileMode;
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

void BindDevice(py::module_& module) {
  module.def("register_device", [] {
    const bool is_musa = c10::get_privateuse1_backend() == sim::kMusa.name;
    Runtime::SetVendor(is_musa ? sim::kMusa : sim::kAscend);
    InstallWaitHooks();
    aten::RegisterDevice();
  });
  module.def("start", [] {
    aten::Runtime();
    // So that in a child, PyTorch asks to start again and gets the error.
    torch::utils::register_fork_handler_for_device_init(aten::kDeviceType);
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

void BindSettings(py::module_& module) {
  py::class_<sim::Chip>(module, "Chip")
      .def_readonly("name", &sim::Chip::name)
      .def_readonly("version", &sim::Chip::version)
      .def_property_readonly(
          "has_rates",
          [](const sim::Chip& chip) { return chip.rates != nullptr; })
      .def_readonly("matrix_cores", &sim::Chip::matrix_cores)
      .def_readonly("vector_cores", &sim::Chip::vector_cores)
      .def_property_readonly("family",
                             [](const sim::Chip& chip) { return chip.family; });
  py::class_<sim::Family>(module, "Family")
      .def_readonly("name", &sim::Family::name)
      .def_readonly("has_jit", &sim::Family::has_jit)
      .def_readonly("has_bfloat16", &sim::Family::has_bfloat16)
      .def_readonly("internal_formats_by_default",
                    &sim::Family::internal_formats_by_default)
      .def_readonly("l2_bytes", &sim::Family::l2_bytes);
  using runtime::Settings;
  py::class_<Settings>(module, "Settings")
      .def_readonly("chip", &Settings::chip)
      .def_readonly("memory_bytes", &Settings::memory_bytes)
      .def_readonly("has_watchdog", &Settings::has_watchdog)
      .def_readonly("is_dry_run", &Settings::is_dry_run)
      .def_readonly("sanitizes", &Settings::sanitizes)
      .def_readonly("saturates", &Settings::saturates)
      .def_readonly("lack_is_error", &Settings::lack_is_error)
      .def_readonly("has_compact_errors", &Settings::has_compact_errors)
      .def_property_readonly("rules",
                             [](const Settings& self) {
                               constexpr const char* kNames[] = {
                                   "enforce", "report", "off"};
                               return kNames[static_cast<int>(self.rules)];
                             })
      .def_property_readonly("isa", [](const Settings& self) {
        return runtime::IsaName(self.isa);
      });

  module.def("chip_names", [] {
    py::list names;
    for (const sim::Vendor* vendor : {&sim::kAscend, &sim::kMusa}) {
      for (const sim::Chip& chip : vendor->chips) names.append(chip.name);
    }
    return names;
  });
  // Those in force or, before the start, those that would be.
  module.def("settings", [] {
    const Runtime* started = Runtime::IfStarted();
    return started != nullptr
               ? started->settings()
               : aten::Check(runtime::ReadSettings(Runtime::vendor()));
  });
}

void BindKernels(py::module_& module) {
  using Policy = aten::AutocastPolicy;
  py::enum_<Policy>(module, "AutocastPolicy")
      .value("LOWER", Policy::kLower)
      .value("FLOAT32", Policy::kFloat32)
      .value("FLOAT32_RESULT", Policy::kFloat32Result)
      .value("FLOAT32_INSIDE", Policy::kFloat32Inside)
      .value("WIDEST", Policy::kWidest)
      .value("UNSAFE", Policy::kUnsafe);
  module.def("register_autocast", aten::RegisterAutocast);
  module.def("set_jit", [](bool jit) {
    Runtime::SetCompileMode(jit ? CompileMode::kJit
                                : CompileMode::kPrecompiled);
  });
  module.def("is_jit", [] {
    return aten::Runtime().compile_mode() == CompileMode::kJit;
  });
  module.def("reset_stats", runtime::ResetStats);
  module.def("stats", [] {
    using py::literals::operator""_a;
    const runtime::Stats stats = runtime::ReadStats();
    return py::dict("jit"_a = stats.jit, "precompiled"_a = stats.precompiled,
                    "fallback"_a = stats.fallback,
                    "jit_compiles"_a = stats.jit_compiles,
                    "syncs"_a = stats.syncs);
  });
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11's signature.
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(error);
    }
  });
  BindDevice(module);
  BindSettings(module);
  BindKernels(module);
  BindDistributed(module);
  BindEngine(module);
  BindFindings(module);
  BindGraphs(module);
  BindMemory(module);
  BindPlugins(module);
  BindQueue(module);
  BindSummary(module);
}

}  // namespace cardless::python
