#include <pybind11/pybind11.h>
#include <torch/csrc/utils/pybind.h>

#include <string>

#include "core/c10d/backend.h"
#include "python/bindings/bindings.h"

namespace cardless::python {

void BindDistributed(pybind11::module_& module) {
  using collectives::Backend;
  pybind11::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(
      module, "Backend")
      .def(pybind11::init<std::string, int, int>());
}

}  // namespace cardless::python
