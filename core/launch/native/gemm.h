// The precompiled microkernels that jit/ir/microkernel.h describes.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/launch/native.h"
#include "core/launch/native/primitives.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"
#include "jit/ir/microkernel.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

inline constexpr int kRegisterBytes = CARDLESS_REGISTER_BYTES;
inline constexpr int kPanelBytes = Primitives::kTileVectors * kRegisterBytes;

// `InPlace` is the element type of a B that is read in place, or void if B is
// packed. If `kMasksB` is set, the last vector of its rows may be partial.
template <typename A, typename InPlace, bool kMasksB, int kRows, int kVectors>
[[gnu::flatten]] void GemmKernel(const jit::GemmArguments* arguments) {
  using T = LaneOf<A>;
  using Vector = Simd::Value<T>;
  using jit::Prefetch;
  constexpr int kLanes = Simd::kLanes<T>;
  const jit::GemmArguments& in = *arguments;
  const int last_lanes = in.columns - (kVectors - 1) * kLanes;

  Vector sums[kRows][kVectors] = {};
  const auto outer_product = [&](int64_t step) {
    Vector b[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (std::is_void_v<InPlace>) {
        const std::byte* from = in.b + step * kPanelBytes + i * kRegisterBytes;
        if (i * kRegisterBytes % kCardlessVectorBytes == 0)
          __builtin_prefetch(from + Prefetch::kRowsOfB * kPanelBytes);
        b[i] = Simd::Load<T>(from);
      } else {
        const InPlace* from = reinterpret_cast<const InPlace*>(in.b) +
                              in.b_offsets[step] + i * kLanes;
        b[i] = kMasksB && i == kVectors - 1 ? LoadLanes(from, last_lanes)
                                            : LoadLanes(from);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      T word;
      std::memcpy(&word, in.a + row * in.a_stride + step * sizeof word,
                  sizeof word);
      const Vector a = Simd::Constant(word);
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i)
        sums[row][i] = Primitives::MultiplyWords<A>(a, b[i], sums[row][i]);
    }
  };

#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int at = 0; at < kVectors * kRegisterBytes; at += kCardlessVectorBytes)
      __builtin_prefetch(in.c + row * in.c_stride + at);
    __builtin_prefetch(in.c + row * in.c_stride + in.columns * sizeof(T) - 1);
  }
  const std::byte* next = in.prefetch.next;
  int64_t step = 0;
  for (; step + Prefetch::kSteps <= in.steps; step += Prefetch::kSteps) {
#pragma GCC unroll 4
    for (int i = 0; i < Prefetch::kSteps; ++i) outer_product(step + i);
#pragma GCC unroll 8
    for (int i = 0; i < Prefetch::kLines; ++i)
      __builtin_prefetch(next + i * in.prefetch.stride, 0, 2);
    next += in.prefetch.advance;
  }
#pragma GCC unroll 1
  for (; step < in.steps; ++step) outer_product(step);

  // The arguments are copied to locals, because the compiler has to assume that
  // a store to C could change them.
  std::byte* c = in.c;
  const int64_t c_stride = in.c_stride;
  const auto write = [&](bool accumulate, bool is_whole) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row, c += c_stride) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        T* target = reinterpret_cast<T*>(c) + i * kLanes;
        const bool is_partial = i == kVectors - 1 && !is_whole;
        Vector total = sums[row][i];
        if (accumulate) {
          total = Simd::Apply<kCardlessAdd, T>(
              total,
              is_partial ? LoadLanes(target, last_lanes) : LoadLanes(target));
        }
        is_partial ? StoreLanes(target, total, last_lanes)
                   : StoreLanes(target, total);
      }
    }
  };
  if (last_lanes != kLanes) return write(in.accumulate, false);
  in.accumulate ? write(true, true) : write(false, true);
}

// Returns the instantiation with the fewest rows and vectors that covers
// `tile`.
template <typename A, typename InPlace = void,
          int kRows = Primitives::kTileRows,
          int kVectors = Primitives::kTileVectors>
jit::GemmFunction* SmallestGemmKernel(const jit::GemmTile& tile) {
  if constexpr (kRows > 1) {
    if (tile.rows < kRows)
      return SmallestGemmKernel<A, InPlace, kRows - 1, kVectors>(tile);
  }
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * Simd::kLanes<LaneOf<A>>) {
      return SmallestGemmKernel<A, InPlace, kRows, kVectors - 1>(tile);
    }
  }
  if constexpr (!std::is_void_v<InPlace>) {
    if (tile.columns % kLanesFor<A> != 0)
      return GemmKernel<A, InPlace, true, kRows, kVectors>;
  }
  constexpr bool kMasksB =
      !std::is_void_v<InPlace> && NativeMemory::kMasksAreFree;
  return GemmKernel<A, InPlace, kMasksB, kRows, kVectors>;
}

inline jit::GemmFunction* Gemm(const jit::GemmTile& tile) {
  constexpr DtypeSet kWords =
      kWideFloats | 1 << kCardlessI16 |
      (Primitives::kBFloat16Pairs != 0 ? 1 << kCardlessBF16 : 0) |
      (Primitives::kInt8Quads != 0 ? 1 << kCardlessU8 : 0);
  jit::GemmFunction* function = nullptr;
  if (tile.b_in_place) {
    VisitDtype<kNarrowFloats>(tile.b, [&]<typename B>() {
      function = SmallestGemmKernel<float, B>(tile);
    });
  } else {
    VisitDtype<kWords>(
        tile.a, [&]<typename A>() { function = SmallestGemmKernel<A>(tile); });
  }
  return function;
}

// Returns a vector that holds the sum of the lanes of each of the four vectors.
inline auto AddLanes(const Simd::Value<float> (&vectors)[jit::kDotColumns]) {
  using Quad [[gnu::vector_size(16)]] = float;
  Quad quads[jit::kDotColumns];
#pragma GCC unroll 4
  for (int i = 0; i < jit::kDotColumns; ++i) {
    const auto parts =
        std::bit_cast<std::array<Quad, kRegisterBytes / sizeof(Quad)>>(
            vectors[i]);
    quads[i] = parts[0];
#pragma GCC unroll 4
    for (size_t j = 1; j < parts.size(); ++j) quads[i] += parts[j];
  }
  const auto pairs = [](Quad a, Quad b) {
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) +
           __builtin_shufflevector(a, b, 1, 3, 5, 7);
  };
  return pairs(pairs(quads[0], quads[1]), pairs(quads[2], quads[3]));
}

template <typename B, int kRows>
[[gnu::flatten]] void DotKernel(const jit::DotArguments* arguments) {
  using jit::kDotColumns;
  constexpr int kLanes = Simd::kLanes<float>;
  const auto [a, a_stride, b, b_stride, c, c_stride, k_size] = *arguments;
  Simd::Value<float> sums[kRows][kDotColumns] = {};
  for (int64_t k = 0; k < k_size; k += kLanes) {
#pragma GCC unroll 4
    for (size_t at = 0; at < sizeof(B) * kDotColumns * kLanes;
         at += kCardlessVectorBytes) {
      __builtin_prefetch(b + kDotColumns * (b_stride + k * sizeof(B)) + at);
    }
#pragma GCC unroll 4
    for (int column = 0; column < kDotColumns; ++column) {
      const auto weights =
          LoadLanes(reinterpret_cast<const B*>(b + column * b_stride) + k);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        sums[row][column] = Simd::Fma<float>(
            Simd::Load<float>(a + row * a_stride + k * sizeof(float)), weights,
            sums[row][column]);
      }
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    const auto products = AddLanes(sums[row]);
    auto before = products;
    std::memcpy(&before, c + row * c_stride, sizeof before);
    Simd::Store(c + row * c_stride, products + before);
  }
}

inline jit::DotFunction* Dot(const jit::DotTile& tile) {
  static_assert(jit::kDotRows == 3);
  jit::DotFunction* function = nullptr;
  VisitDtype<kNarrowFloats>(tile.b, [&]<typename B>() {
    function = std::array{DotKernel<B, 1>, DotKernel<B, 2>,
                          DotKernel<B, 3>}[tile.rows - 1];
  });
  return function;
}

inline void Add(Dtype dtype, std::byte* to, const std::byte* from,
                int64_t count) {
  VisitDtype<kWideFloats | 1 << kCardlessI32>(dtype, [&]<typename Lane>() {
    // Integers are added as unsigned, so that overflow wraps around.
    using T = std::conditional_t<std::is_integral_v<Lane>, uint32_t, Lane>;
    T* __restrict sums = reinterpret_cast<T*>(to);
    for (int64_t i = 0, end = count; i < end; ++i)
      sums[i] += reinterpret_cast<const T*>(from)[i];
  });
}

inline int64_t MultiplyInRegisters(int64_t rounds) {
  constexpr int kChains = 12;
  Simd::Value<float> sums[kChains] = {};
  for (int64_t i = 0; i < rounds; ++i) {
#pragma GCC unroll 12
    for (auto& sum : sums) {
      sum = Simd::Fma<float>(sum, sum, sum);
      Primitives::KeepComputed(sum);
    }
  }
  return rounds * kChains * 2 * Simd::kLanes<float>;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_
