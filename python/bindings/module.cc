// cardless._C: what the Python packages need that PyTorch's generic device API
// does not reach.

#include <pybind11/pybind11.h>
#include <torch/csrc/Exceptions.h>

#include <exception>

#include "python/bindings/bindings.h"

namespace cardless::python {

PYBIND11_MODULE(_C, module) {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11's signature.
  pybind11::register_local_exception_translator([](std::exception_ptr error) {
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
  BindFaults(module);
  BindFindings(module);
  BindRules(module);
  BindGraphs(module);
  BindLateErrors(module);
  BindMemory(module);
  BindPlugins(module);
  BindTracing(module);
  BindTriton(module);
  BindProbes(module);
  BindQueue(module);
  BindSummary(module);
}

}  // namespace cardless::python
