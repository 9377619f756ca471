// Builds the precompiled kernels on the portable base alone, as an architecture
// without a folder of its own would, and compares them with plain loops.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

// Any assembly in the headers below is now a compile error.
#pragma GCC poison asm __asm __asm__
#define CARDLESS_PORTABLE

#include "core/launch/native/convert.h"
#include "core/launch/native/gemm.h"
#include "core/launch/native/transpose.h"

namespace cardless::launch {
namespace {

static_assert(std::is_same_v<Primitives, PortablePrimitives>);

// The values are small integers, so every sum is exact.
template <typename T>
std::vector<T> RandomValues(size_t count) {
  std::minstd_rand random(count);
  std::vector<T> values(count);
  for (T& value : values)
    value = CastElement<T>(static_cast<int>(random() % 201) - 100);
  return values;
}

std::byte* BytesOf(auto& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

// B is read in place if its type differs from A's.
template <typename A, typename B>
void CheckGemm() {
  using Sum = LaneOf<A>;
  constexpr int64_t kSumBytes = sizeof(Sum);
  constexpr int kRows = Primitives::kTileRows;
  constexpr int kColumns = kPanelBytes / kSumBytes;
  constexpr int kGroup = kSumBytes / int64_t{sizeof(A)};
  constexpr int kSteps = 19;
  constexpr int kK = kSteps * kGroup;
  auto a = RandomValues<A>(kRows * kK);
  auto b = RandomValues<B>(kK * kColumns);
  auto c = RandomValues<Sum>(kRows * kColumns);

  std::vector<Sum> expected = c;
  for (int i = 0; i < kRows * kColumns; ++i) {
    for (int k = 0; k < kK; ++k) {
      const int word = k / kGroup * kColumns + i % kColumns;
      expected[i] += CastElement<Sum>(a[i / kColumns * kK + k]) *
                     CastElement<Sum>(b[word * kGroup + k % kGroup]);
    }
  }

  std::array<int64_t, kSteps> offsets;
  for (int step = 0; step < kSteps; ++step) offsets[step] = step * kColumns;
  const jit::GemmArguments arguments = {.a = BytesOf(a),
                                        .a_stride = kSteps * kSumBytes,
                                        .b = BytesOf(b),
                                        .b_offsets = offsets.data(),
                                        .c = BytesOf(c),
                                        .c_stride = kPanelBytes,
                                        .steps = kSteps,
                                        .columns = kColumns,
                                        .accumulate = true};
  Gemm({kDtypeOf<A>, kDtypeOf<B>, kRows, kColumns, kColumns,
        !std::is_same_v<A, B>})(&arguments);
  EXPECT_EQ(c, expected) << kDtypeOf<B>;
}

TEST(PortableKernelsTest, GemmMatchesAPlainLoop) {
  CheckGemm<float, float>();
  CheckGemm<double, double>();
  CheckGemm<int16_t, int16_t>();
  CheckGemm<float, Half>();
  CheckGemm<float, BFloat16>();
}

TEST(PortableKernelsTest, ConvertsToFp16AndTransposesBack) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kColumns = 21;
  auto source = RandomValues<float>(kRows * kColumns);
  std::vector<Half> narrow(source.size());
  std::vector<float> transposed(source.size());
  const Grid middle = {BytesOf(narrow), kCardlessF16, 1, kColumns};
  Convert(middle, {BytesOf(source), kCardlessF32, 1, kColumns}, kRows,
          kColumns);
  Transpose({BytesOf(transposed), kCardlessF32, 1, kRows}, middle, kRows,
            kColumns);
  for (int64_t i = 0; i < kRows * kColumns; ++i)
    ASSERT_EQ(transposed[i % kColumns * kRows + i / kColumns], source[i]) << i;
}

}  // namespace
}  // namespace cardless::launch
