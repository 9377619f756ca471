// The launch loops against plain loops in double, for every ISA that the CPU
// has, in both modes, and at several thread counts.

#include "core/launch/kernels.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "core/launch/compiler.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "gtest/gtest.h"

namespace cardless::launch {
namespace {

// Small whole numbers, so that sums are exact in any order.
class Array {
 public:
  Array(Dtype dtype, const sim::Dims& sizes, const sim::Dims& strides) {
    int64_t span = 1;
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      span += (sizes[dim] - 1) * strides[dim];
    }
    memory_.resize(span * SizeOf(dtype));
    view_ = {.dtype = static_cast<uint8_t>(dtype),
             .element_bytes = static_cast<uint8_t>(SizeOf(dtype)),
             .data = memory_.data(),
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
  std::vector<std::byte> memory_;
  sim::Operand view_;
};

constexpr sim::Access kRead = sim::Access::kRead;
constexpr sim::Access kWrite = sim::Access::kWrite;

struct MultiplyAdd : Pointwise<3> {
  static auto Apply(auto a, auto b, auto c) { return a * b + c; }
};

struct Dot : Summation<kAnyDtype> {
  static auto Lift(auto a, auto b) { return a * b; }
};

CardlessReduce DotIn(Dtype dtype) {
  using F = ReductionFormulas<Dot>;
  return {.init = &Formula<F::Init, 0, kAnyDtype>::kAbi,
          .step = &Formula<F::Step, 3, kAnyDtype>::kAbi,
          .merge = &Formula<F::Merge, 2, kAnyDtype>::kAbi,
          .finish = &Formula<F::Finish, 1, kAnyDtype>::kAbi,
          .dtype = dtype};
}

class KernelsTest
    : public testing::TestWithParam<std::tuple<CardlessIsa, CompileMode>> {
 protected:
  void SetUp() override {
    if (HostIsa() < compiler_.isa()) GTEST_SKIP() << "This CPU lacks the ISA.";
  }

  void Run(const absl::Status& planned, sim::Launch& launch, int threads = 3) {
    ASSERT_TRUE(planned.ok()) << planned;
    EXPECT_EQ(launch.kernel->generated(),
              std::get<CompileMode>(GetParam()) == CompileMode::kJit &&
                  compiler_.isa() >= kCardlessAvx2);
    launch.threads = threads;
    ASSERT_TRUE(launch.kernel->Run(launch, pool_).ok());
  }

  Compiler compiler_ = std::make_from_tuple<Compiler>(GetParam());
  sim::ThreadPool pool_;
};

TEST_P(KernelsTest, PointwiseBroadcastsConvertsAndStrides) {
  for (const Dtype dtype : {kCardlessF32, kCardlessBF16, kCardlessF16,
                            kCardlessF64, kCardlessI8, kCardlessI64}) {
    for (const int64_t n : {1, 7, 64, 1031}) {
      const Array a(dtype, {41, n}, {n + 3, 1});
      const Array b(kCardlessI16, {41, n}, {1, 0});
      const Array c(dtype, {41, n}, {0, n % 2 + 1});
      const Array out(dtype, {41, n}, {n, 1});
      sim::Launch launch = {
          .operands = {a.As(kRead), b.As(kRead), c.As(kRead), out.As(kWrite)}};
      Coalesce(launch.operands);
      Run(PlanPointwise(compiler_, kFormulaOf<MultiplyAdd>, dtype, launch),
          launch);
      for (int i = 0; i < 41; ++i) {
        for (int j = 0; j < n; ++j) {
          ASSERT_EQ(out(i, j), a(i, j) * b(i, j) + c(i, j))
              << dtype << " " << n;
        }
      }
    }
  }
}

TEST_P(KernelsTest, ReducesAlongAnyDimensions) {
  for (const sim::Dims& n :
       {sim::Dims{3, 5, 7}, {9, 4, 49}, {2, 3, 33001}, {1100, 2, 19}}) {
    const Array a(kCardlessF32, n, {n[1] * (n[2] + 1), n[2] + 1, 1});
    const Array b(kCardlessBF16, n, {1, 0, n[0]});
    for (int reduced = 0; reduced < 8; ++reduced) {
      sim::Dims m = n;
      for (int dim = 0; dim < 3; ++dim) {
        if ((reduced >> dim & 1) != 0) m[dim] = 1;
      }
      const Array out(kCardlessF32, m, {m[1] * m[2], m[2], 1});
      sim::Launch launch = {
          .operands = {a.As(kRead), b.As(kRead), out.As(kWrite)}};
      Run(PlanReduction(compiler_, DotIn(kCardlessF32), launch), launch);

      std::vector<float> expected(Product(m));
      for (int64_t i = 0; i < Product(n); ++i) {
        const int64_t x = i / n[2] / n[1];
        const int64_t y = i / n[2] % n[1];
        const int64_t z = i % n[2];
        expected[(x % m[0] * m[1] + y % m[1]) * m[2] + z % m[2]] +=
            static_cast<float>(a(x, y, z) * b(x, y, z));
      }
      ASSERT_TRUE(
          std::equal(expected.begin(), expected.end(), out.Elements<float>()))
          << n[2] << " " << reduced;
    }
  }
}

TEST_P(KernelsTest, ContractsGroupsOfDimensionsInAnyLayout) {
  constexpr int64_t kM = 23;
  constexpr int64_t kK = 131;
  constexpr int64_t kN = 37;
  for (const Dtype dtype : {kCardlessF32, kCardlessF64, kCardlessF16}) {
    for (int layout = 0; layout < 8; ++layout) {
      const auto pick = [&](int bit, const sim::Dims& one,
                            const sim::Dims& other) {
        return (layout >> bit & 1) == 0 ? one : other;
      };
      const Array a(dtype, {2, kM, kK, 3},
                    pick(0, {0, 3 * kK, 3, 1}, {5, 1, kM, kM * kK}));
      const Array b(dtype, {2, kK, 3, 2, kN},
                    pick(1, {7, 90, 1, 40, 1}, {9, 1, kK, 11, 3 * kK}));
      const sim::Dims sizes = {2, kM, 2, kN};
      const Array c(
          dtype, sizes,
          pick(2, {2 * kM * kN, 2 * kN, kN, 1}, {kM, 1, 2 * kM, 4 * kM}));
      const Array bias(dtype, sizes, {0, 1, 0, 0});
      sim::Launch launch = {
          .operands = {a.As(kRead), b.As(kRead), c.As(kWrite), bias.As(kRead)}};
      Run(PlanContraction(compiler_, {1, 1, 2}, launch), launch);

      for (int64_t i = 0; i < Product(sizes); i += 3) {
        const int64_t batch = i / kN / 2 / kM;
        const int64_t row = i / kN / 2 % kM;
        const int64_t y = i / kN % 2;
        const int64_t x = i % kN;
        double sum = bias(batch, row, y, x);
        for (int k = 0; k < 3 * kK; ++k) {
          sum += a(batch, row, k / 3, k % 3) * b(batch, k / 3, k % 3, y, x);
        }
        ASSERT_EQ(c(batch, row, y, x), sum) << dtype << " " << layout;
      }
    }
  }
}

TEST_P(KernelsTest, TheThreadCountChangesNoBit) {
  const Array a(kCardlessF32, {70, 1500}, {1500, 1});
  for (int i = 0; i < 70 * 1500; ++i) {
    a.Elements<float>()[i] = std::sin(static_cast<float>(i));
  }
  sim::Operand transposed = a.As(kRead);
  transposed.sizes = {1500, 70};
  transposed.strides = {1, 1500};
  const auto results = [&](int threads) {
    const Array total(kCardlessF32, {1, 1}, {1, 1});
    const Array product(kCardlessF32, {70, 70}, {70, 1});
    sim::Launch dot = {
        .operands = {a.As(kRead), a.As(kRead), total.As(kWrite)}};
    Run(PlanReduction(compiler_, DotIn(kCardlessF32), dot), dot, threads);
    sim::Launch mm = {
        .operands = {a.As(kRead), transposed, product.As(kWrite)}};
    Run(PlanContraction(compiler_, {0, 1, 1}, mm), mm, threads);
    const float* values = product.Elements<float>();
    return std::pair(total(0, 0), std::vector(values, values + 4900));
  };
  const auto alone = results(1);
  for (const int threads : {2, 5}) EXPECT_EQ(results(threads), alone);
}

INSTANTIATE_TEST_SUITE_P(
    IsasAndModes, KernelsTest,
    testing::Combine(
        testing::Values(kCardlessBaseline, kCardlessAvx2, kCardlessAvx512),
        testing::Values(CompileMode::kPrecompiled, CompileMode::kJit)));

}  // namespace
}  // namespace cardless::launch
