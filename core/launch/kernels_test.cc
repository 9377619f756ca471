// Compares the kernels with plain loops in double, for every ISA that the CPU
// has, in both compile modes, and at several thread counts.

#include "core/launch/kernels.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/launch/testing.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "gtest/gtest.h"

namespace cardless::launch {
namespace {

struct MultiplyAdd : Pointwise<3> {
  static auto Apply(auto a, auto b, auto c) { return a * b + c; }
};

struct Dot : Summation<kAnyDtype> {
  static auto Lift(auto a, auto b) { return a * b; }
};

CardlessReduce DotIn(Dtype dtype) {
  using F = ReductionFormulas<Dot>;
  return {.init = &Formula<F::Init, 0, kAnyDtype>::kAbi,
          .step = &Formula<F::Step, 3, kAnyDtype, 1>::kAbi,
          .merge = &Formula<F::Merge, 2, kAnyDtype>::kAbi,
          .finish = &Formula<F::Finish, 1, kAnyDtype>::kAbi,
          .dtype = dtype};
}

class KernelsTest : public LaunchTest {};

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

INSTANTIATE_TEST_SUITE_P(IsasAndModes, KernelsTest, IsasAndModes());

}  // namespace
}  // namespace cardless::launch
