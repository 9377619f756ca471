// Binds the chip and the other settings, read-only.

#include "core/runtime/settings.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/aten/device/errors.h"
#include "core/launch/isa.h"
#include "core/runtime/runtime.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using runtime::Runtime;

}  // namespace

void BindSettings(py::module_& module) {
  py::class_<sim::Chip>(module, "Chip")
      .def_readonly("name", &sim::Chip::name)
      .def_readonly("version", &sim::Chip::version)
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
        return launch::CapOf(self.isa).name;
      });

  module.def("chip_names", [] {
    py::list names;
    for (const sim::Vendor* vendor : sim::Vendors()) {
      for (const sim::Chip& chip : vendor->chips) names.append(chip.name);
    }
    return names;
  });
  // Gives the settings in force or, before the start, those that would be.
  module.def("settings", [] {
    const Runtime* started = Runtime::IfStarted();
    return started != nullptr
               ? started->settings()
               : aten::Check(runtime::ReadSettings(Runtime::vendor()));
  });
}

}  // namespace cardless::python
