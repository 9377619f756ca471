// What torch.compile and torch.export need to know about plugins' operators.

#include <ATen/core/dispatch/Dispatcher.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/aten/device/arguments.h"
#include "core/aten/dispatch/attention_choice.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/kernel_table.h"
#include "core/aten/plugin_host/plugin_kernel.h"
#include "core/aten/plugin_host/rehearsal.h"
#include "core/aten/plugin_host/traits.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;

const aten::Form* FindForm(const std::string& name) {
  const aten::PluginKernel* kernel =
      aten::FindPluginKernel(aten::ParseName(name));
  return kernel == nullptr ? nullptr : &kernel->form();
}

// Leaves out the writes that the schemas of aten show, since PyTorch knows how
// to functionalize those.
std::vector<std::string> WritingForms() {
  std::vector<std::string> names;
  for (const auto& [name, kernel] : aten::AllPluginKernels()) {
    const aten::Form& form = kernel->form();
    const bool returns_argument = std::ranges::any_of(
        form.destinations, [](const auto& each) { return each.has_value(); });
    if (!form.traits.hidden_writes.empty() ||
        (returns_argument && !name.starts_with("aten::"))) {
      names.push_back(name);
    }
  }
  return names;
}

std::optional<aten::Rehearsal> Rehearse(const std::string& name,
                                        const py::args& args,
                                        const py::dict& kwargs) {
  TORCH_CHECK(FindForm(name) != nullptr, "no plugin serves ", name);
  const c10::OperatorName parts = aten::ParseName(name);
  const c10::FunctionSchema& schema =
      c10::Dispatcher::singleton()
          .findSchemaOrThrow(parts.name.c_str(), parts.overload_name.c_str())
          .schema();
  // A dispatch mode sees a Python number where the call had a wrapped one.
  const torch::jit::ToIValueAllowNumbersAsTensors numbers_are_tensors(true);
  return aten::Rehearse(
      schema, torch::jit::createStackForSchema(
                  schema, args, py::reinterpret_borrow<py::kwargs>(kwargs),
                  std::nullopt));
}

}  // namespace

void BindTracing(py::module_& module) {
  using aten::Destination;
  py::class_<Destination>(module, "Destination")
      .def_readonly("argument", &Destination::argument)
      .def_readonly("item", &Destination::item)
      .def_readonly("is_out", &Destination::is_out);

  using aten::Form;
  py::class_<Form>(module, "Form")
      .def_readonly("destinations", &Form::destinations)
      .def_property_readonly("sizes",
                             [](const Form& self) { return self.traits.sizes; })
      .def_property_readonly(
          "hidden_writes",
          [](const Form& self) { return self.traits.hidden_writes; })
      .def_property_readonly("only_moves", [](const Form& self) {
        return self.traits.Has(kCardlessOpOnlyMoves);
      });
  module.def("fuses_attention", aten::FusesAttention);
  module.def("find_form", FindForm, py::return_value_policy::reference);
  module.def("writing_forms", WritingForms);

  using aten::Rehearsal;
  py::class_<Rehearsal>(module, "Rehearsal")
      .def_readonly("written_arguments", &Rehearsal::written_arguments)
      .def_readonly("draws", &Rehearsal::draws)
      .def_property_readonly("results", [](const Rehearsal& self) {
        py::list results;
        for (const c10::IValue& result : self.results)
          results.append(torch::jit::toPyObject(result));
        return results;
      });
  module.def("rehearse", [](const std::string& name, const py::tuple& args,
                            const py::dict& kwargs) {
    return Rehearse(name, py::reinterpret_borrow<py::args>(args), kwargs);
  });
}

}  // namespace cardless::python
