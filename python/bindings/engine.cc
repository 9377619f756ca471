// What the benchmark and the tests ask of the kernels' machinery.

#include "core/launch/engine.h"

#include <pybind11/pybind11.h>

#include "core/aten/device.h"
#include "python/bindings/bindings.h"

namespace cardless::python {

void BindEngine(pybind11::module_& module) {
  module.def("host_isa", [] { return runtime::IsaName(launch::HostIsa()); });
  module.def("compile_seconds", [] {
    return aten::Runtime().compiler(launch::CompileMode::kJit).time().count();
  });
  module.def("peak_flops", [](int threads) {
    return aten::Runtime().engine().MeasurePeak(threads);
  });
  module.def("weight_cache_bytes",
             [] { return aten::Runtime().engine().weights().bytes(); });
  module.def("fused_launches", [] {
    return aten::Runtime().engine().fusion_counts().launches.load();
  });
  module.def("dropped_writes", [] {
    return aten::Runtime().engine().fusion_counts().dropped_writes.load();
  });
}

}  // namespace cardless::python
