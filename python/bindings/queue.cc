// Binds a way to hold a stream and read its queue, which makes asynchrony
// testable.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <vector>

#include "core/aten/device/device.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;

class Hold {
 public:
  Hold() { aten::Runtime().scheduler().Await(stream_, gate_); }

  void Release() { aten::Runtime().scheduler().Fire(*gate_); }

  // What has been queued behind the hold.
  std::vector<sim::Launch> Launches() {
    std::vector<sim::Launch> launches;
    aten::Runtime().scheduler().Inspect(stream_,
                                        [&](const sim::Launch& launch) {
                                          launches.push_back(launch);
                                          if (launch.awaits == gate_)
                                            launches.clear();
                                        });
    return launches;
  }

 private:
  sim::Stream& stream_ = aten::CurrentStream(-1);
  std::shared_ptr<sim::Signal> gate_ = std::make_shared<sim::Signal>();
};

auto ListOf(sim::Dims sim::Operand::* dims) {
  return [dims](const sim::Operand& operand) {
    return std::vector((operand.*dims).begin(), (operand.*dims).end());
  };
}

}  // namespace

void BindQueue(py::module_& module) {
  py::class_<Hold>(module, "Hold")
      .def(py::init())
      .def("release", &Hold::Release)
      .def("launches", &Hold::Launches);

  py::class_<sim::Operand>(module, "Operand")
      .def_readonly("allocation", &sim::Operand::allocation)
      .def_property_readonly("sizes", ListOf(&sim::Operand::sizes))
      .def_property_readonly("strides", ListOf(&sim::Operand::strides))
      .def_property_readonly("access", [](const sim::Operand& operand) {
        constexpr const char* kNames[] = {"read", "write", "update", "captured",
                                          "scatter"};
        return kNames[static_cast<int>(operand.access)];
      });

  py::class_<sim::Launch>(module, "Launch")
      .def_readonly("op", &sim::Launch::op)
      .def_readonly("device", &sim::Launch::device)
      .def_readonly("stream", &sim::Launch::stream)
      .def_readonly("sequence", &sim::Launch::sequence)
      .def_readonly("threads", &sim::Launch::threads)
      .def_property_readonly("operands", [](const sim::Launch& launch) {
        return std::vector(launch.operands.begin(), launch.operands.end());
      });
}

}  // namespace cardless::python
