// Capturing and replaying.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "core/aten/capture.h"
#include "core/aten/device.h"
#include "core/aten/graph.h"
#include "core/aten/graph_updates.h"
#include "core/aten/queue.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using aten::ExternalEvent;
using aten::GraphCapture;
using aten::TaskGroup;

std::vector<sim::Launch> LaunchesOf(const aten::Graph& graph) {
  std::vector<sim::Launch> launches;
  for (const aten::Recording::Step& step : graph.recording().steps) {
    if (!step.action) launches.push_back(step.launch);
  }
  return launches;
}

// Now or, if the current stream is being captured, at each replay.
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

}  // namespace

void BindGraphs(py::module_& module) {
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
