// What the benchmark and the tests ask of the kernels' machinery.

#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/aten/device.h"
#include "core/launch/engine.h"
#include "python/bindings/bindings.h"

namespace cardless::python {

namespace {

// Float32 operations per second, with nothing to load or store.
double MeasurePeak(int threads) {
  constexpr int64_t kRounds = 1 << 17;
  constexpr int64_t kTasksPerThread = 64;
  const launch::NativeKernels& native =
      aten::Runtime().compiler(launch::CompileMode::kJit).native();
  sim::ThreadPool pool;
  std::atomic<int64_t> operations = 0;
  const auto start = std::chrono::steady_clock::now();
  pool.ParallelFor(threads, threads * kTasksPerThread, [&](int64_t) {
    operations += native.multiply_in_registers(kRounds);
  });
  return static_cast<double>(operations) /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
             .count();
}

}  // namespace

void BindProbes(pybind11::module_& module) {
  module.def("host_isa", [] { return runtime::IsaName(launch::HostIsa()); });
  module.def("compile_seconds", [] {
    return aten::Runtime().compiler(launch::CompileMode::kJit).time().count();
  });
  module.def("peak_flops", MeasurePeak);
  module.def("set_fusion",
             [](bool fuses) { aten::Runtime().engine().SetFusion(fuses); });
  module.def("fused_launches", [] {
    return aten::Runtime().engine().fusion_counts().launches.load();
  });
  module.def("dropped_writes", [] {
    return aten::Runtime().engine().fusion_counts().dropped_writes.load();
  });
}

}  // namespace cardless::python
