// Loading plugins, and looking at them.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <vector>

#include "core/aten/device/arguments.h"
#include "core/aten/dispatch/dispatch.h"
#include "core/aten/dispatch/schemas.h"
#include "core/aten/plugin_host/plan_cache.h"
#include "core/registry/registry.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;

// Paths travel as bytes, since a path need not be UTF-8.
std::vector<py::bytes> AsBytes(const std::vector<std::string>& messages) {
  return {messages.begin(), messages.end()};
}

}  // namespace

void BindPlugins(py::module_& module) {
  using registry::Origin;
  using registry::Plugin;
  module.attr("PLUGIN_ABI") = +kCardlessAbiVersion;
  module.def("load_plugins", [](const std::vector<std::string>& files) {
    return AsBytes(aten::LoadPlugins(files));
  });
  module.def(
      "declare_built_in_plugins",
      [](const std::string& folder, const std::string& index,
         const std::vector<std::string>& skipped) {
        return AsBytes(aten::DeclareBuiltInPlugins(folder, index, skipped));
      });
  py::class_<Plugin>(module, "Plugin")
      .def_readonly("generates", &Plugin::generates)
      .def_property_readonly(
          "file", [](const Plugin& self) { return py::bytes(self.file); })
      .def_property_readonly("built_in", [](const Plugin& self) {
        return self.origin == Origin::kBuiltIn;
      });
  module.def("replayed_plans", aten::ReplayedPlans);
  module.def("served_forms", aten::ServedForms, py::return_value_policy::copy);
  module.def("check_servable", aten::CheckServable);
  module.def("is_external", aten::IsExternal);
  module.def(
      "find_out_variant",
      [](const std::string& overload) -> std::optional<std::string> {
        const auto found = aten::FindOutVariant(aten::ParseName(overload));
        return found ? std::optional(c10::toString(*found)) : std::nullopt;
      });
}

}  // namespace cardless::python
