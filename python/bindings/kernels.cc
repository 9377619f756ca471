// Binds the choice of the code that runs an op, and the counts of what ran.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/aten/device/device.h"
#include "core/aten/dispatch/autocast.h"
#include "core/runtime/counters.h"
#include "core/runtime/runtime.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using launch::CompileMode;
using runtime::Runtime;

}  // namespace

void BindKernels(py::module_& module) {
  using Policy = aten::AutocastPolicy;
  py::enum_<Policy>(module, "AutocastPolicy")
      .value("LOWER", Policy::kLower)
      .value("FLOAT32", Policy::kFloat32)
      .value("FLOAT32_RESULT", Policy::kFloat32Result)
      .value("FLOAT32_INSIDE", Policy::kFloat32Inside)
      .value("WIDEST", Policy::kWidest)
      .value("UNSAFE", Policy::kUnsafe);
  module.def("register_autocast", aten::RegisterAutocast);
  module.def("set_jit", [](bool jit) {
    Runtime::SetCompileMode(jit ? CompileMode::kJit
                                : CompileMode::kPrecompiled);
  });
  module.def("is_jit", [] {
    return aten::Runtime().compile_mode() == CompileMode::kJit;
  });
  module.def("reset_stats", runtime::ResetStats);
  module.def("stats", [] {
    using py::literals::operator""_a;
    const runtime::Stats stats = runtime::ReadStats();
    return py::dict("jit"_a = stats.jit, "precompiled"_a = stats.precompiled,
                    "fallback"_a = stats.fallback,
                    "jit_compiles"_a = stats.jit_compiles,
                    "syncs"_a = stats.syncs);
  });
}

}  // namespace cardless::python
