// Binds the halting and restarting of a device.

#include "core/aten/device/faults.h"

#include <pybind11/pybind11.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/utils/pybind.h>

#include "python/bindings/bindings.h"

namespace cardless::python {

void BindFaults(pybind11::module_& module) {
  module.def("halt_device", aten::HaltDevice);
  module.def("restart_device", aten::RestartDevice);
  module.def("mark_all_suspect", aten::MarkAllSuspect);
  module.def("clear_suspect", [](pybind11::handle storage) {
    aten::ClearSuspect(torch::createStorage(storage.ptr()));
  });
  module.def("is_suspect", [](pybind11::handle storage) {
    return aten::IsSuspect(torch::createStorage(storage.ptr()));
  });
  module.def("refuse_suspects", aten::RefuseSuspects);
}

}  // namespace cardless::python
