// Helpers for the tests of core/launch.

#ifndef CARDLESS_CORE_LAUNCH_TESTING_H_
#define CARDLESS_CORE_LAUNCH_TESTING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <tuple>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/isa.h"
#include "gtest/gtest.h"
#include "jit/testing.h"
#include "sim/bytes.h"
#include "sim/thread_pool.h"

namespace cardless::launch {

// A strided array that ends at a guard page. It is filled with small integers,
// so that sums are exact in any order.
class Array {
 public:
  Array(Dtype dtype, const sim::Dims& sizes, const sim::Dims& strides)
      : memory_(Span(sizes, strides) * SizeOf(dtype)) {
    const int64_t span = Span(sizes, strides);
    view_ = {.dtype = static_cast<uint8_t>(dtype),
             .element_bytes = static_cast<uint8_t>(SizeOf(dtype)),
             .data = memory_.bytes().data(),
             .sizes = sizes,
             .strides = strides};
    std::minstd_rand random(span);
    VisitDtype(dtype, [&]<typename T>() {
      for (int64_t i = 0; i < span; ++i) {
        Elements<T>()[i] = CastElement<T>(static_cast<int>(random() % 7) - 3);
      }
    });
  }

  sim::Operand As(sim::Access access) const {
    sim::Operand operand = view_;
    operand.access = access;
    return operand;
  }

  double operator()(auto... indices) const {
    size_t dim = 0;
    int64_t offset = 0;
    ((offset += indices * view_.strides[dim++]), ...);
    double value = 0;
    VisitDtype(DtypeOf(view_), [&]<typename T>() {
      value = CastElement<double>(Elements<T>()[offset]);
    });
    return value;
  }

  template <typename T>
  T* Elements() const {
    return reinterpret_cast<T*>(view_.data);
  }

 private:
  static int64_t Span(const sim::Dims& sizes, const sim::Dims& strides) {
    int64_t span = 1;
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      span += std::max<int64_t>(sizes[dim] - 1, 0) * strides[dim];
    return span;
  }

  jit::GuardedBuffer memory_;
  sim::Operand view_;
};

inline constexpr sim::Access kRead = sim::Access::kRead;
inline constexpr sim::Access kWrite = sim::Access::kWrite;

class LaunchTest
    : public testing::TestWithParam<std::tuple<CardlessFeatures, CompileMode>> {
 protected:
  void SetUp() override {
    if ((compiler_.features() & ~HostFeatures()) != 0)
      GTEST_SKIP() << "This CPU lacks the ISA.";
  }

  void Run(const absl::Status& planned, sim::Launch& launch, int threads = 3) {
    ASSERT_TRUE(planned.ok()) << planned;
    EXPECT_EQ(launch.kernel->generated(),
              std::get<CompileMode>(GetParam()) == CompileMode::kJit &&
                  (compiler_.features() & kCardlessFeatureAvx2) != 0);
    launch.threads = threads;
    ASSERT_TRUE(launch.kernel->Run(launch, pool_).ok());
  }

  Compiler compiler_ = Compiler(std::get<CardlessFeatures>(GetParam()),
                                std::get<CompileMode>(GetParam()));
  sim::ThreadPool pool_;
};

// Combines both modes with the least and the most features of every cap.
inline auto IsasAndModes() {
  std::set<CardlessFeatures> isas;
  for (const IsaCap& cap : IsaCaps()) isas.insert({cap.required, cap.allowed});
  return testing::Combine(
      testing::ValuesIn(isas),
      testing::Values(CompileMode::kPrecompiled, CompileMode::kJit));
}

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_TESTING_H_
