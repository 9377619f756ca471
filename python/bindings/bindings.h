#ifndef CARDLESS_PYTHON_BINDINGS_BINDINGS_H_
#define CARDLESS_PYTHON_BINDINGS_BINDINGS_H_

#include <pybind11/pybind11.h>

namespace cardless::python {

void BindDevice(pybind11::module_& module);
void BindDistributed(pybind11::module_& module);
void BindFindings(pybind11::module_& module);
void BindGraphs(pybind11::module_& module);
void BindKernels(pybind11::module_& module);
void BindLateErrors(pybind11::module_& module);
void BindMemory(pybind11::module_& module);
void BindPlugins(pybind11::module_& module);
void BindTracing(pybind11::module_& module);
void BindProbes(pybind11::module_& module);
void BindQueue(pybind11::module_& module);
void BindSettings(pybind11::module_& module);
void BindSummary(pybind11::module_& module);

// A wait then releases the GIL, and ends at Ctrl-C.
void InstallWaitHooks();

}  // namespace cardless::python

#endif  // CARDLESS_PYTHON_BINDINGS_BINDINGS_H_
