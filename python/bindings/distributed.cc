// Binds the backend of torch.distributed.
//
// pybind11 shares classes only among modules that were built with one ABI of
// it, and builds of the same PyTorch differ in that: PyPI's 2.7.1 has another
// than conda-forge's. So no class of PyTorch's crosses these bindings directly.
// Each travels in a TorchScript object, which PyTorch itself converts.

#include <pybind11/chrono.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind_utils.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>
#include <variant>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "core/aten/device/device.h"
#include "core/c10d/backend.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using collectives::Backend;

using Group = c10d::ProcessGroup;

c10::intrusive_ptr<Group> Unboxed(py::handle boxed_group) {
  return torch::jit::toIValue(
             boxed_group, c10::getCustomClassType<c10::intrusive_ptr<Group>>())
      .toCustomClass<Group>();
}

// A group of one has no transport.
c10::intrusive_ptr<c10d::Backend> GlooOf(Group& group) {
  return group.getSize() > 1 ? group.getBackend(c10::kCPU) : nullptr;
}

// Takes Gloo from the CPU's slot of a boxed process group, and leaves the new
// backend in the device's slot.
c10::intrusive_ptr<Backend> MakeBackend(py::handle boxed_group,
                                        std::string name,
                                        const std::string& title, int rank,
                                        std::vector<int64_t> names,
                                        std::chrono::milliseconds timeout) {
  const auto group = Unboxed(boxed_group);
  auto backend = c10::make_intrusive<Backend>(
      std::move(name), title, GlooOf(*group), rank, std::move(names), timeout);
  group->setBackend(aten::kDeviceType, Group::BackendType::CUSTOM, backend);
  return backend;
}

// Calls `convert`, which has to make a new Python object of the class `base`
// from a C++ object, and has it use `instance` as that object. That constructs
// an instance of a Python subclass, for which PyTorch binds no constructor.
void ConstructAs(py::handle instance, const py::type& base,
                 const py::function& convert) {
  thread_local PyObject* waiting = nullptr;
  reinterpret_cast<PyTypeObject*>(base.ptr())->tp_alloc = [](PyTypeObject* type,
                                                             Py_ssize_t items) {
    return waiting != nullptr ? Py_NewRef(std::exchange(waiting, nullptr))
                              : PyType_GenericAlloc(type, items);
  };
  waiting = instance.ptr();
  const absl::Cleanup stop_waiting = [] { waiting = nullptr; };
  TORCH_CHECK(convert().is(instance), "PyTorch did not adopt the backend.");
}

// The arguments are the state that Python pickles for a ReduceOp.
c10d::ReduceOp MakeReduceOp(
    int kind, const std::optional<std::variant<at::Tensor, double>>& factor) {
  if (!factor) return static_cast<c10d::ReduceOp::RedOpType>(kind);
  return std::visit(
      [](const auto& value) {
        return c10d::ReduceOp(
            c10d::ReduceOp::PREMUL_SUM,
            c10::make_intrusive<c10d::NCCLPreMulSumSupplement>(value));
      },
      *factor);
}

// Runs `queue` without the GIL, and boxes the work that it gives.
py::object BoxedWork(absl::FunctionRef<Backend::Work()> queue) {
  c10::IValue work;
  {
    const py::gil_scoped_release released;
    work = queue();
  }
  return torch::jit::toPyObject(std::move(work));
}

}  // namespace

void BindDistributed(py::module_& module) {
  using Splits = const std::vector<int64_t>&;
  // Without module_local, a PyTorch with the same pybind11 ABI would wrap the
  // backend in this class instead of its own, and then fail to adopt it.
  py::class_<Backend, c10::intrusive_ptr<Backend>>(module, "Backend",
                                                   py::module_local())
      .def(py::init(&MakeBackend))
      .def("all_gather_uneven",
           [](Backend& self, const at::Tensor& output, const at::Tensor& input,
              Splits splits) {
             return BoxedWork(
                 [&] { return self.AllGatherUneven(output, input, splits); });
           })
      .def("reduce_scatter_uneven",
           [](Backend& self, const at::Tensor& output, const at::Tensor& input,
              Splits splits, int kind,
              const std::optional<std::variant<at::Tensor, double>>& factor) {
             return BoxedWork([&] {
               return self.ReduceScatterUneven(output, input, splits,
                                               MakeReduceOp(kind, factor));
             });
           })
      .def("reconnect",
           [](Backend& self, py::handle boxed_group,
              std::chrono::milliseconds timeout) {
             auto gloo = GlooOf(*Unboxed(boxed_group));
             const py::gil_scoped_release released;
             self.Reconnect(std::move(gloo), timeout);
           })
      .def("set_timeout", &Backend::setTimeout)
      .def(
          "leave",
          [](Backend& self, const std::string& reason) {
            self.peers().Leave(reason);
          },
          py::call_guard<py::gil_scoped_release>())
      .def("has_left", [](Backend& self) { return self.peers().HasLeft(); })
      .def("fate",
           [](Backend& self, int64_t name) { return self.peers().Fate(name); });
  module.def("construct_as", ConstructAs);
}

}  // namespace cardless::python
