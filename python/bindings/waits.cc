// Defines what a Python thread does while it waits for the device.

#include <pybind11/pybind11.h>
#include <sys/syscall.h>
#include <torch/csrc/autograd/graph_task.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <exception>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/owners.h"
#include "core/aten/graphs/graph_updates.h"
#include "core/runtime/runtime.h"
#include "core/tools/trace/tally.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;

void WithoutGil(absl::FunctionRef<void()> wait) {
  std::optional<py::gil_scoped_release> released;
  if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) released.emplace();
  wait();
}

// Counts the SIGINTs from its first call on, and passes each on to Python.
int CountInterrupts() {
  static std::atomic<int> count = 0;
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  static const sighandler_t kPythons = action.sa_handler;
  if (action.sa_handler == kPythons && kPythons != SIG_DFL &&
      kPythons != SIG_IGN && (action.sa_flags & SA_SIGINFO) == 0) {
    action.sa_handler = [](int signal) {
      ++count;
      kPythons(signal);
    };
    sigaction(SIGINT, &action, nullptr);
  }
  return count;
}

// Python handles signals on its main thread, which sleeps in PyTorch's engine
// while another thread runs a backward pass. So that other thread has to end
// the pass.
bool WasInterruptedInBackward() {
  const int pass = torch::autograd::get_current_graph_task_id();
  if (pass == -1) return false;
  const py::module_ signal = py::module_::import("signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")))
    return false;
  thread_local int watched_pass = -1;
  thread_local int before = 0;
  const int now = CountInterrupts();
  if (std::exchange(watched_pass, pass) != pass) before = now;
  return std::exchange(before, now) != now;
}

absl::Status Poll() {
  ABSL_RETURN_IF_ERROR(aten::ExternalEvent::EndForlornWaits());
  // Other threads do not take the GIL, because one that waits for it while
  // Python ends aborts the process.
  const bool sees_signals = syscall(SYS_gettid) == getpid() ||
                            torch::autograd::get_current_graph_task_id() != -1;
  if (!sees_signals || Py_IsInitialized() == 0 ||
      PyGILState_GetThisThreadState() == nullptr) {
    return absl::OkStatus();
  }
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) {
    if (!WasInterruptedInBackward()) return absl::OkStatus();
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
  return aten::Interrupted(std::make_exception_ptr(py::error_already_set()));
}

}  // namespace

void InstallWaitHooks() {
  runtime::Runtime::SetWaitHooks({.around = WithoutGil,
                                  .poll = Poll,
                                  .receives = aten::ReceivesErrorsOf,
                                  .on_errors = tools::trace::NoteLateErrors});
}

}  // namespace cardless::python
