// Binds graph capture and replay.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/aten/compat.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"
#include "core/aten/graphs/graph.h"
#include "core/aten/graphs/graph_updates.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using aten::ExternalEvent;
using aten::GraphCapture;
using aten::TaskGroup;
using aten::compat::GraphCaptureMode;
using aten::compat::PoolId;

std::vector<sim::Launch> LaunchesOf(const aten::Graph& graph) {
  std::vector<sim::Launch> launches;
  for (const aten::Recording::Step& step : graph.recording().steps) {
    if (!step.action) launches.push_back(step.launch);
  }
  return launches;
}

// Calls `function` now or, if the current stream is being captured, at each
// replay.
void CallInStreamOrder(const py::function& function) {
  const sim::Stream& stream = aten::CurrentStream(-1);
  GraphCapture* capture = GraphCapture::Of(stream);
  if (capture == nullptr) return void(function());
  capture->Add(stream,
               {.action = [function](aten::Replaying&) { function(); }});
}

template <typename Class>
auto OnStream(void (Class::*method)(sim::Stream&)) {
  return [method](Class& self, c10::Stream stream) {
    (self.*method)(aten::SimStream(stream));
  };
}

const char* NameOf(GraphCaptureMode mode) {
  if (mode == GraphCaptureMode::ThreadLocal) return "thread_local";
  return mode == GraphCaptureMode::Relaxed ? "relaxed" : "global";
}

// Implements torch.accelerator.Graph on the Python class behind the vendors'
// graphs.
class AcceleratorGraph final : public aten::compat::Graph {
 public:
  explicit AcceleratorGraph(py::handle type) {
    const py::gil_scoped_acquire gil;
    graph_ = type().release();
  }
  AcceleratorGraph(const AcceleratorGraph&) = delete;
  AcceleratorGraph& operator=(const AcceleratorGraph&) = delete;
  ~AcceleratorGraph() override {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(graph_.ptr());
    PyGILState_Release(state);
  }

  void capture_begin(PoolId pool, GraphCaptureMode mode) override {
    Call<void>("capture_begin", pool, NameOf(mode));
  }
  void capture_end() override { Call<void>("capture_end"); }
  // A captured graph is ready to replay, so `keep_graph` has nothing to defer.
  void instantiate() override { Call<void>("_whole", "instantiate"); }
  void replay() override { Call<void>("replay"); }
  void reset() override { Call<void>("reset"); }
  PoolId pool() const override { return Call<PoolId>("pool"); }
  void enable_debug_mode() override { Call<void>("enable_debug_mode"); }
  void debug_dump(const std::string& path) override {
    Call<void>("debug_dump", path);
  }

 private:
  // PyTorch calls some of the methods without the GIL.
  template <typename Result>
  Result Call(const char* method, const auto&... arguments) const {
    const py::gil_scoped_acquire gil;
    return graph_.attr(method)(arguments...).template cast<Result>();
  }

  py::handle graph_;
};

void BindAcceleratorGraph(py::module_& module) {
  module.def("register_accelerator_graph", [](py::type type) {
    aten::compat::RegisterGraph([type = type.release()] {
      return std::make_unique<AcceleratorGraph>(type);
    });
  });
}

}  // namespace

void BindGraphs(py::module_& module) {
  BindAcceleratorGraph(module);
  py::enum_<aten::CaptureMode>(module, "CaptureMode")
      .value("GLOBAL", aten::CaptureMode::kGlobal)
      .value("THREAD_LOCAL", aten::CaptureMode::kThreadLocal)
      .value("RELAXED", aten::CaptureMode::kRelaxed);
  py::class_<aten::Graph>(module, "Graph")
      .def(py::init<int64_t, aten::CaptureMode>())
      .def("end_capture", &aten::Graph::EndCapture)
      .def("replay", &aten::Graph::Replay)
      .def("launches", LaunchesOf);
  module.def("is_capturing", [] {
    return runtime::Runtime::IfStarted() != nullptr &&
           GraphCapture::Of(aten::CurrentStream(-1)) != nullptr;
  });
  module.def("call_in_stream_order", CallInStreamOrder);

  py::class_<TaskGroup, std::shared_ptr<TaskGroup>>(module, "TaskGroup")
      .def_static(
          "begin",
          [](c10::Stream stream) { TaskGroup::Begin(aten::SimStream(stream)); })
      .def_static("end",
                  [](c10::Stream stream) {
                    return TaskGroup::End(aten::SimStream(stream));
                  })
      .def("begin_update", OnStream(&TaskGroup::BeginUpdate))
      .def("end_update", &TaskGroup::EndUpdate);
  py::class_<ExternalEvent, std::shared_ptr<ExternalEvent>>(module,
                                                            "ExternalEvent")
      .def(py::init())
      .def("record", OnStream(&ExternalEvent::Record))
      .def("wait", OnStream(&ExternalEvent::Wait))
      .def("reset", OnStream(&ExternalEvent::Reset));
}

}  // namespace cardless::python
