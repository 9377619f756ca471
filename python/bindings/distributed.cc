#include <pybind11/chrono.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/aten/device/formats.h"
#include "core/c10d/backend.h"
#include "python/bindings/bindings.h"

namespace cardless::python {

void BindDistributed(pybind11::module_& module) {
  namespace py = pybind11;
  using collectives::Backend;
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module,
                                                                  "Backend")
      .def(py::init(
          [](std::string name, const std::string& group,
             const std::optional<c10::intrusive_ptr<c10d::Backend>>& gloo,
             int rank, std::vector<int64_t> names,
             std::chrono::milliseconds timeout) {
            return c10::make_intrusive<Backend>(std::move(name), group,
                                                gloo.value_or(nullptr), rank,
                                                std::move(names), timeout);
          }))
      .def("_all_gather_uneven", &Backend::AllGatherUneven, WithoutGil())
      .def("_reduce_scatter_uneven", &Backend::ReduceScatterUneven,
           WithoutGil())
      .def(
          "_leave",
          [](Backend& self, const std::string& reason) {
            self.peers().Leave(reason);
          },
          WithoutGil())
      .def("_has_left", [](Backend& self) { return self.peers().HasLeft(); })
      .def("_fate",
           [](Backend& self, int64_t name) { return self.peers().Fate(name); });
  module.def("set_tiled", [](const at::Tensor& tensor, bool is_tiled) {
    aten::SetTiled(tensor.storage(), is_tiled);
  });
}

}  // namespace cardless::python
