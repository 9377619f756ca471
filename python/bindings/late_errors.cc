// Errors of queued work that the program has not received: whose they are, and
// what becomes of them when a test or the process ends.

#include <c10/util/Exception.h>
#include <pybind11/chrono.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <semaphore.h>
#include <stdlib.h>  // NOLINT(modernize-deprecated-headers): for on_exit().
#include <torch/csrc/autograd/python_variable.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/aten/device/backward_thread.h"
#include "core/aten/device/owners.h"
#include "core/aten/device/waits.h"
#include "core/runtime/runtime.h"
#include "core/tools/trace/tally.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using py::literals::operator""_a;
using runtime::Runtime;

// Python clears a thread's dictionary before it lets `join` return.
void EndOwnerWithPythonThread(sim::Owner owner) {
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr)
    return;
  const py::gil_scoped_acquire gil;
  const py::error_scope pending_error;
  const py::capsule ending(new sim::Owner(owner), [](void* pointer) {
    const auto* ended = static_cast<sim::Owner*>(pointer);
    aten::EndOwner(*ended);
    delete ended;
  });
  const py::handle thread_state = PyThreadState_GetDict();
  thread_state["cardless.owner"] = ending;
}

// Returns the tensors at which a backward pass starts, or none if it was given
// anything else, such as an edge of the graph.
std::vector<at::Tensor> RootsOf(const py::args& arguments) {
  std::vector<at::Tensor> roots;
  if (arguments.empty() || !py::isinstance<py::tuple>(arguments[0]))
    return roots;
  for (const py::handle root : arguments[0]) {
    if (!THPVariable_CheckExact(root.ptr())) return {};
    roots.push_back(THPVariable_Unpack(root.ptr()));
  }
  return roots;
}

py::object RunBackward(const py::function& engine, const py::args& arguments,
                       const py::kwargs& options) {
  py::object result;
  aten::RunAsOwnerOfBackward([&] {
    aten::RunBackwardFrom(RootsOf(arguments),
                          [&] { result = engine(*arguments, **options); });
  });
  return result;
}

py::bytes TakeLateErrors(bool abandoned) {
  std::string messages;
  while (Runtime* runtime = Runtime::IfStarted()) {
    const absl::Status status =
        runtime->scheduler().errors().Take([&](const sim::LateError& error) {
          return (error.owner == sim::kNoOwner) == abandoned;
        });
    if (status.ok()) break;
    absl::StrAppend(&messages, messages.empty() ? "" : "\n", status.message());
  }
  return messages;
}

// Prints the errors that no wait has raised, and turns success into failure.
int ExitStatus(int status) {
  Runtime* runtime = Runtime::IfStarted();
  if (runtime == nullptr) return status;
  const std::string errors = runtime->scheduler().errors().Describe();
  if (errors.empty()) return status;
  std::fputs(absl::StrCat("cardless: queued work failed, and the process ended "
                          "before a wait had raised the error. Set ",
                          Runtime::vendor().variables.launch_blocking,
                          "=1 to raise it at its call.\n", errors, "\n")
                 .c_str(),
             stderr);
  // A parent sees only the lowest byte.
  return status % 256 == 0 ? EXIT_FAILURE : status;
}

// Python's exit hooks can neither read nor change the exit status.
void OnExit(int status, void*) {
  // Exit hooks that ran after cardless's own may have queued more work.
  if (status == 0 && Py_IsInitialized() == 0) aten::Drain();
  if (const int changed = ExitStatus(status); changed != status) {
    std::fflush(nullptr);
    std::_Exit(changed);
  }
}

sem_t terminations;
pid_t draining_process;

void DieOfTermination() {
  std::signal(SIGTERM, SIG_DFL);
  kill(getpid(), SIGTERM);
}

void OnTermination(int) {
  // A forked child inherits this handler, but not the thread that drains.
  if (getpid() != draining_process) return DieOfTermination();
  sem_post(&terminations);
}

void DrainThenDie() {
  while (sem_wait(&terminations) != 0) {
  }
  // The sender may not wait long, and a parked stream's peers are ending too.
  constexpr std::chrono::seconds kLimit(5);
  constexpr std::chrono::milliseconds kPatience(500);
  Runtime::IfStarted()
      ->scheduler()
      .Drain({.skips_infallible = true,
              .deadline = sim::Clock::now() + kLimit,
              .patience = kPatience})
      .IgnoreError();
  ExitStatus(0);
  DieOfTermination();
}

}  // namespace

void DrainAtTermination() {
  struct sigaction action = {};
  sigaction(SIGTERM, nullptr, &action);
  if (action.sa_handler != SIG_DFL || draining_process != 0) return;
  draining_process = getpid();
  sem_init(&terminations, 0, 0);
  std::thread(DrainThenDie).detach();
  action.sa_handler = OnTermination;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
}

void BindLateErrors(py::module_& module) {
  aten::WatchNewOwners(EndOwnerWithPythonThread);
  module.def("run_backward", RunBackward);
  module.def("drain", aten::Drain, "is_whole"_a = false,
             "limit"_a = std::nullopt, "abandons"_a = false);
  module.def("take_late_errors", TakeLateErrors, "abandoned"_a);
  module.def("exit_status", ExitStatus);
  module.def("check_errors_at_exit", [] { on_exit(OnExit, nullptr); });
  module.def("keep_tally_in", [](const py::buffer& memory) {
    // The view is never released, so that the memory cannot be unmapped.
    const auto* view = new py::buffer_info(memory.request(/*writable=*/true));
    TORCH_CHECK(view->size == int64_t{sizeof(tools::trace::Tally)},
                "a tally takes ", sizeof(tools::trace::Tally), " bytes");
    tools::trace::KeepTallyIn(view->ptr);
  });
}

}  // namespace cardless::python
