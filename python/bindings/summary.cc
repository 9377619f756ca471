// Binds the totals of a run, as plain data.

#include "core/tools/trace/summary.h"

#include <pybind11/pybind11.h>

#include "core/runtime/runtime.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using py::literals::operator""_a;
using tools::trace::Summary;

py::dict Costs(const auto& costs) {
  py::dict described;
  for (const auto& [key, cost] : costs) {
    described[py::cast(key)] =
        py::make_tuple(cost.count, cost.host_seconds, cost.estimated_seconds);
  }
  return described;
}

py::dict Describe(const Summary::Memory& memory) {
  py::dict held;
  for (const auto& [site, each] : memory.held_at_peak)
    held[py::cast(site)] = py::make_tuple(each.bytes, each.blocks);
  py::list samples;
  for (const auto& [seconds, allocated, reserved] : memory.samples)
    samples.append(py::make_tuple(seconds, allocated, reserved));
  return py::dict(
      "peak"_a = memory.peak, "peak_reserved"_a = memory.peak_reserved,
      "peak_site"_a = memory.peak_site, "held"_a = held, "samples"_a = samples);
}

py::object ReadSummary() {
  runtime::Runtime* runtime = runtime::Runtime::IfStarted();
  if (runtime == nullptr || runtime->summary() == nullptr) return py::none();
  const Summary::Totals totals = runtime->summary()->Read();
  py::dict devices;
  for (const auto& [device, memory] : totals.devices)
    devices[py::cast(device)] = Describe(memory);
  return py::dict("ops"_a = Costs(totals.ops), "waits"_a = Costs(totals.waits),
                  "devices"_a = devices);
}

}  // namespace

void BindSummary(py::module_& module) { module.def("summary", ReadSummary); }

}  // namespace cardless::python
