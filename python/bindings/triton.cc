// Binds the launches of Triton kernels.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "core/aten/device/device.h"
#include "core/aten/device/guard.h"
#include "core/aten/device/raw_pointers.h"
#include "core/aten/triton/launcher.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;

uintptr_t HandleOf(const sim::Stream& stream) {
  return reinterpret_cast<uintptr_t>(
      aten::StreamHandle(aten::TorchStream(stream)));
}

sim::Stream& StreamWithHandle(uintptr_t handle) {
  sim::Stream& current = aten::CurrentStream(-1);
  if (HandleOf(current) == handle) return current;
  for (int id = 0; id < sim::Device::kStreams; ++id) {
    sim::Stream& stream = aten::SimDevice(-1).stream(id);
    if (HandleOf(stream) == handle) return stream;
  }
  throw py::value_error(
      "The handle is not that of a stream of the current device.");
}

// As in the vendors' launchers, a pointer may also be None, an address, or any
// object with `data_ptr`, and an integer keeps its low bits.
aten::TritonArgument ToTritonArgument(const triton::Parameter& parameter,
                                      py::handle value) {
  if (IsFloat(parameter.dtype))
    return static_cast<double>(
        py::float_(py::reinterpret_borrow<py::object>(value)));
  auto number = py::reinterpret_borrow<py::object>(value);
  if (parameter.pointee_bytes > 0) {
    if (THPVariable_Check(value.ptr())) return THPVariable_Unpack(value.ptr());
    if (value.is_none()) return uint64_t{0};
    if (!py::isinstance<py::int_>(value)) number = value.attr("data_ptr")();
  }
  const uint64_t bits = PyLong_AsUnsignedLongLongMask(number.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return parameter.dtype == kCardlessBool ? bits & 1 : bits;
}

// Returns None, or the name of a parameter whose tensor the card cannot reach.
py::object LaunchTriton(const aten::TritonLauncher& launcher, int32_t x,
                        int32_t y, int32_t z, uintptr_t stream,
                        const py::sequence& values) {
  const std::vector<triton::Parameter>& parameters = launcher.parameters();
  if (values.size() != parameters.size())
    throw py::type_error("The kernel got the wrong number of arguments.");
  absl::InlinedVector<aten::TritonArgument, 16> arguments;
  for (size_t i = 0; i < parameters.size(); ++i)
    arguments.push_back(ToTritonArgument(parameters[i], values[i]));
  const triton::Parameter* refused =
      launcher.Launch({x, y, z}, StreamWithHandle(stream), arguments);
  return refused == nullptr ? py::object(py::none()) : py::str(refused->name);
}

void WatchTensorsIn(py::handle value) {
  if (THPVariable_Check(value.ptr())) {
    const at::Tensor& tensor = THPVariable_Unpack(value.ptr());
    if (tensor.has_storage()) aten::WatchForRawPointer(tensor.storage());
  } else if (py::isinstance<py::tuple>(value)) {
    for (const py::handle item : value) WatchTensorsIn(item);
  }
}

}  // namespace

void BindTriton(py::module_& module) {
  py::class_<aten::TritonLauncher>(module, "TritonKernel")
      .def(py::init([](std::string text, const std::string& name,
                       std::vector<std::string> parameters,
                       const py::function& number_site) {
        return aten::TritonLauncher(
            std::move(text), name, std::move(parameters),
            [&](const std::string& file, int line) {
              return number_site(file, line).cast<sim::Site>();
            });
      }))
      .def("launch", LaunchTriton);
  module.def("current_stream_handle", [](c10::DeviceIndex device) {
    return HandleOf(aten::CurrentStream(device));
  });
  // Calls a function that only looks at the addresses of the tensors in
  // `arguments`, so that the sanitizer does not take them for written.
  module.def("peeking_at_addresses", [](const py::function& function,
                                        py::handle arguments) {
    const absl::Cleanup watch_again = [&] { WatchTensorsIn(arguments); };
    const aten::OwnPointerRequests own;
    return function();
  });
}

}  // namespace cardless::python
