// Binds what the benchmark, the tests and `jit-dump` ask of the kernels'
// machinery.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/aten/device/device.h"
#include "core/launch/engine.h"
#include "core/launch/isa.h"
#include "core/launch/listings.h"
#include "python/bindings/bindings.h"

namespace cardless::python {

namespace {

// Measures the float32 operations per second of code that loads and stores
// nothing.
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
  using launch::Listing;
  pybind11::class_<Listing>(module, "Listing")
      .def_readonly("ops", &Listing::ops)
      .def_readonly("ir", &Listing::ir)
      .def_property_readonly("machine_code", [](const Listing& self) {
        return pybind11::bytes(self.machine_code);
      });
  module.def("keep_listings", launch::KeepListings);
  module.def("listings", launch::Listings);

  module.def("host_isa",
             [] { return launch::CapOf(launch::HostFeatures()).name; });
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
