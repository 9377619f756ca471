// Kernels in ordinary C++, for work that a formula cannot express. The same
// code runs in both compile modes.
//
//   Launch(call, [k](Run run, View<T> out, View<const T> self) { ... },
//          Writes(out), Reads(self));

#ifndef CARDLESS_CORE_PLUGIN_KERNEL_H_
#define CARDLESS_CORE_PLUGIN_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/call.h"    // IWYU pragma: export
#include "core/plugin/export.h"  // IWYU pragma: export
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A one-dimensional strided view of elements.
template <typename T>
struct Row {
  T& operator[](int64_t i) const { return data[i * stride]; }

  T* data;
  int64_t stride;
};

// A tensor as a kernel sees it: a layout with data.
template <typename T>
class View : public Layout {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): for the kernel's parameters.
  View(const CardlessTensor* abi) : Layout(abi) {}

  T* data() const { return static_cast<T*>(abi()->data); }

  // Returns the first element of a slice. `index` is a row-major linear index
  // over the first `dims` dimensions.
  T* Slice(int64_t index, int dims) const {
    T* start = data();
    for (int dim = dims - 1; dim > 0; --dim) {
      start += index % size(dim) * stride(dim);
      index /= size(dim);
    }
    return dims == 0 ? start : start + index * stride(0);
  }

  // The rows run along the last dimension.
  int64_t rows() const { return sizes().First(rank() - 1).Product(); }
  Row<T> row(int64_t index) const {
    return {Slice(index, rank() - 1), stride(-1)};
  }
};

// A running kernel's handle on the host.
class Run {
 public:
  explicit Run(CardlessRun* abi) : abi_(abi) {}

  // Calls `body(begin, end)` on ranges that cover [0, count), on several
  // threads. `cost` is about how many elements one index touches.
  template <typename Body>
  void ForRanges(int64_t count, int64_t cost, Body body) const {
    struct Context {
      CardlessRun* run;
      Body& body;
      bool has_failed;
    } context = {abi_, body, false};
    const auto invoke = [](void* opaque, int64_t begin, int64_t end) {
      auto& shared = *static_cast<Context*>(opaque);
      try {
        shared.body(begin, end);
      } catch (...) {
        ReportCaught(host->fail_run, shared.run);
        __atomic_store_n(&shared.has_failed, true, __ATOMIC_RELAXED);
      }
    };
    host->parallel_for(abi_, count, cost, invoke, &context);
    Checked(!context.has_failed);
  }

  void ForEach(int64_t count, int64_t cost, auto body) const {
    ForRanges(count, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  // Returns uninitialised memory, which is valid until the range or the kernel
  // that asked for it ends.
  template <typename T>
  T* Scratch(int64_t count) const {
    return static_cast<T*>(
        Checked(host->scratch(abi_, SaturatedProduct(count, sizeof(T)))));
  }

  // Runs a GEMM now: c = a b, or c += a b if `accumulate` is set.
  void Multiply(const CardlessMatrix& c, const CardlessMatrix& a,
                const CardlessMatrix& b, bool accumulate) const {
    host->multiply(abi_, &c, &a, &b, accumulate);
  }

  // Fills `words` from the launch's own sequence of random words, starting at
  // position `first`.
  void RandomBits(int64_t first, int64_t count, uint32_t* words) const {
    host->random_bits(abi_, first, count, words);
  }

  // Records an error, which the program sees at its next wait. This does not
  // throw, so the kernel has to return afterwards.
  void Fail(CardlessError error, const auto&... message) const {
    Report(host->fail_run, abi_, error, message...);
  }

 private:
  CardlessRun* abi_;
};

// Declares how a kernel accesses a tensor. With Writes() it has to write every
// element and read none; otherwise use Updates().
struct Use {
  Tensor tensor;
  CardlessAccess access;
};
inline Use Reads(Tensor tensor) { return {tensor, kCardlessRead}; }
inline Use Writes(Tensor tensor) { return {tensor, kCardlessWrite}; }
inline Use Updates(Tensor tensor) { return {tensor, kCardlessReadWrite}; }

// `launch` says which services of Run the kernel needs.
template <typename Kernel, typename... Uses>
void LaunchAs(CardlessLaunch launch, Call call, Kernel kernel, Uses... uses) {
  static_assert(std::is_trivially_copyable_v<Kernel>);
  const CardlessTensor* const tensors[] = {uses.tensor.abi()...};
  const CardlessAccess accesses[] = {uses.access...};
  launch.struct_size = sizeof launch;
  launch.kernel = [](CardlessRun* run, const void* closure,
                     const CardlessTensor* const* views) {
    try {
      [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        (*static_cast<const Kernel*>(closure))(Run(run), views[kIndex]...);
      }(std::index_sequence_for<Uses...>());
    } catch (...) {
      ReportCaught(host->fail_run, run);
    }
  };
  launch.closure = &kernel;
  launch.closure_bytes = sizeof kernel;
  launch.tensor_count = sizeof...(uses);
  launch.tensors = tensors;
  launch.accesses = accesses;
  Checked(host->launch(call.abi(), &launch));
}

// Queues `kernel`, which gets a Run and a View for each use. An absent tensor
// gives an absent View. It runs after the plan, so it may capture numbers and
// Shapes by value, but no reference and no Tensor.
void Launch(Call call, auto kernel, auto... uses) {
  LaunchAs({}, call, kernel, uses...);
}

// Works like Launch(), for a kernel that calls Run::RandomBits().
void LaunchRandom(Call call, auto kernel, auto... uses) {
  LaunchAs({.is_random = true}, call, kernel, uses...);
}

// Works like Launch(), for a kernel that calls Run::Multiply(). `flops` is the
// approximate total of those GEMMs, and serves only time estimates.
void LaunchGemms(Call call, double flops, auto kernel, auto... uses) {
  MayGenerate();
  LaunchAs({.multiplies = true, .matrix_flops = flops}, call, kernel, uses...);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_KERNEL_H_
