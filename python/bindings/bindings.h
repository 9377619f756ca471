#ifndef CARDLESS_PYTHON_BINDINGS_BINDINGS_H_
#define CARDLESS_PYTHON_BINDINGS_BINDINGS_H_

#include <pybind11/pybind11.h>

namespace cardless::python {

void BindDevice(pybind11::module_& module);
void BindDistributed(pybind11::module_& module);
void BindFaults(pybind11::module_& module);
void BindFindings(pybind11::module_& module);
void BindGraphs(pybind11::module_& module);
void BindKernels(pybind11::module_& module);
void BindLateErrors(pybind11::module_& module);
void BindMemory(pybind11::module_& module);
void BindPlugins(pybind11::module_& module);
void BindTracing(pybind11::module_& module);
void BindTriton(pybind11::module_& module);
void BindProbes(pybind11::module_& module);
void BindQueue(pybind11::module_& module);
void BindRules(pybind11::module_& module);
void BindSettings(pybind11::module_& module);
void BindSummary(pybind11::module_& module);

// Has each wait for the device release the GIL, and end at Ctrl-C.
void InstallWaitHooks();

// Has SIGTERM first run the queued work that could still fail, so that its
// error is printed and counted. A pool of workers ends them that way. It does
// nothing if the program handles the signal itself.
void DrainAtTermination();

}  // namespace cardless::python

#endif  // CARDLESS_PYTHON_BINDINGS_BINDINGS_H_
