// Compares the matrix engine with plain loops in double. The values are small
// integers, so the results have to be exact.

#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/launch/footprint.h"
#include "core/launch/kernels.h"
#include "core/launch/testing.h"
#include "gtest/gtest.h"

namespace cardless::launch {
namespace {

struct Sizes {
  int64_t m;
  int64_t k;
  int64_t n;
};

class ContractionTest : public LaunchTest {
 protected:
  // The thread count decides how the work is cut, so each count is checked.
  void Contract(ContractionRanks ranks, sim::Operands operands,
                const std::function<void()>& check) {
    sim::Launch launch = {.operands = std::move(operands)};
    const absl::Status planned = PlanContraction(compiler_, ranks, launch);
    for (int threads = 1; threads <= 3 && !HasFailure(); ++threads) {
      std::memset(launch.operands[2].data, 0x55,
                  Footprint(launch.operands[2]).bytes());
      Run(planned, launch, threads);
      check();
    }
  }

  // Bit 0 of `layout` transposes A, bit 1 transposes B, and bit 2 adds a bias.
  void CheckGemm(Dtype a_type, Dtype b_type, Sizes sizes, int layout) {
    const auto [m, k, n] = sizes;
    SCOPED_TRACE(
        absl::StrCat(m, "x", k, "x", n, " of ", a_type, ", layout ", layout));
    const Array a(a_type, {m, k},
                  (layout & 1) == 0 ? sim::Dims{k, 1} : sim::Dims{1, m});
    const Array b(b_type, {k, n},
                  (layout & 2) == 0 ? sim::Dims{n, 1} : sim::Dims{1, k});
    const Array c(LaneType(a_type), {m, n}, {n, 1});
    const Array bias(LaneType(a_type), {m, n}, {0, 1});
    const bool has_bias = (layout & 4) != 0;
    sim::Operands operands = {a.As(kRead), b.As(kRead), c.As(kWrite)};
    if (has_bias) operands.push_back(bias.As(kRead));

    // About 200 elements are checked, including the last.
    const int64_t step = m * n / 200 | 1;
    std::vector<double> expected;
    for (int64_t i = m * n - 1; i >= 0; i -= step) {
      double& sum = expected.emplace_back(has_bias ? bias(0, i % n) : 0);
      for (int64_t j = 0; j < sizes.k; ++j) sum += a(i / n, j) * b(j, i % n);
    }
    Contract({0, 1, 1}, operands, [&] {
      for (int64_t i = sizes.m * sizes.n - 1; const double sum : expected) {
        ASSERT_EQ(c(i / sizes.n, i % sizes.n), sum) << "at " << i;
        i -= step;
      }
    });
  }
};

constexpr std::pair<Dtype, Dtype> kInputTypes[] = {
    {kCardlessF32, kCardlessF32}, {kCardlessF64, kCardlessF64},
    {kCardlessF16, kCardlessF16}, {kCardlessBF16, kCardlessBF16},
    {kCardlessI8, kCardlessI8},   {kCardlessU8, kCardlessI8}};

TEST_P(ContractionTest, EveryEdgeOfATile) {
  for (const auto& [a, b] : kInputTypes) {
    for (int i = 0; i < 70; ++i)
      CheckGemm(a, b, {1 + i % 14, i * 5 % 71, 1 + i * 11 % 70}, i % 8);
  }
}

TEST_P(ContractionTest, ManyRows) {
  for (int layout = 0; const auto& [a, b] : kInputTypes) {
    // The GEMMs with few columns are transposed, and in the last one the
    // threads share a packed B.
    for (const Sizes sizes :
         {Sizes{259, 257, 17}, {257, 261, 49}, {517, 411, 321}})
      CheckGemm(a, b, sizes, layout++ % 8);
  }
}

TEST_P(ContractionTest, FewRowsAndSeveralSlices) {
  for (int layout = 0; const auto& [a, b] : kInputTypes) {
    for (const Sizes sizes :
         {Sizes{1, 131, 301}, {5, 64, 272}, {13, 1601, 67}, {61, 832, 130}}) {
      for (int i = 0; i < 4; ++i) CheckGemm(a, b, sizes, layout++ % 8);
    }
    layout += 4;
  }
}

TEST_P(ContractionTest, ContractsGroupsOfDimensionsInAnyLayout) {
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

TEST_P(ContractionTest, ConvolvesOverlappingPatchesExactly) {
  struct Convolution {
    int64_t samples, channels, filters, height, width;
  };
  for (const Convolution shape : {Convolution{1, 32, 32, 16, 12},
                                  {3, 35, 71, 7, 11},
                                  {2, 70, 33, 30, 41}}) {
    const auto [samples, channels, filters, height, width] = shape;
    const int64_t pitch = width + 2;
    const int64_t plane = (height + 2) * pitch;
    const Dtype dtype = samples == 3 ? kCardlessF16 : kCardlessF32;
    const Array weight(dtype, {samples, 1, filters, channels, 3, 3},
                       {0, 0, channels * 9, 9, 3, 1});
    const Array image(dtype, {samples, 1, channels, 3, 3, height, width},
                      {channels * plane, 0, plane, pitch, 1, pitch, 1});
    const sim::Dims sizes = {samples, 1, filters, height, width};
    const Array c(kCardlessF32, sizes,
                  {filters * height * width, 0, height * width, width, 1});
    const Array bias(dtype, sizes, {0, 0, 1, 0, 0});

    Contract({2, 1, 3},
             {weight.As(kRead), image.As(kRead), c.As(kWrite), bias.As(kRead)},
             [&] {
               for (int64_t i = Product(sizes) - 1; i >= 0; i -= 97) {
                 const int64_t x = i % shape.width;
                 const int64_t y = i / shape.width % shape.height;
                 const int64_t filter =
                     i / shape.width / shape.height % shape.filters;
                 const int64_t sample =
                     i / shape.width / shape.height / shape.filters;
                 double sum = bias(0, 0, filter);
                 for (int64_t k = 0; k < shape.channels * 9; ++k) {
                   sum += weight(0, 0, filter, k / 9, k / 3 % 3, k % 3) *
                          image(sample, 0, k / 9, k / 3 % 3, k % 3, y, x);
                 }
                 ASSERT_EQ(c(sample, 0, filter, y, x), sum) << "at " << i;
               }
             });
  }
}

INSTANTIATE_TEST_SUITE_P(IsasAndModes, ContractionTest, IsasAndModes());

}  // namespace
}  // namespace cardless::launch
