// The precompiled twins of jit/gemm_emitter.cc and jit/dot_emitter.cc.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/launch/native/load.h"
#include "core/plugin/backends.h"
#include "core/plugin/target.h"
#include "jit/dot_emitter.h"
#include "jit/gemm_emitter.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

inline constexpr int kRegisterBytes = CARDLESS_REGISTER_BYTES;
inline constexpr CardlessIsa kThisIsa = kRegisterBytes == 64 ? kCardlessAvx512
                                        : kRegisterBytes == 32
                                            ? kCardlessAvx2
                                            : kCardlessBaseline;
inline constexpr int kPanelBytes = jit::GemmPanelBytes(kThisIsa);
inline constexpr int kPanelVectors = kPanelBytes / kRegisterBytes;

// sums + the products of the values of A in each word.
// NOLINTBEGIN(bugprone-branch-clone): it does not read assembly.
template <typename A, typename Vector>
Vector MultiplyWords(Vector a, Vector b, Vector sums) {
  if constexpr (std::is_floating_point_v<A>) {
    sums = Simd::Fma<A>(a, b, sums);
  } else if constexpr (std::is_same_v<A, BFloat16>) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  } else if constexpr (std::is_same_v<A, uint8_t>) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  } else if constexpr (kThisIsa == kCardlessBaseline) {
    asm("pmaddwd %2, %1\n paddd %1, %0" : "+x"(sums), "+x"(a) : "x"(b));
  } else {
    Vector products;
    asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
        : "+v"(sums), "=&v"(products)
        : "v"(a), "v"(b));
  }
  return sums;
}
// NOLINTEND(bugprone-branch-clone)

// `InPlace` is the type of a B that is read in place, or void.
template <typename A, typename InPlace, int kRows, int kVectors>
[[gnu::flatten]] void GemmKernel(const jit::GemmArguments* arguments) {
  using T = LaneOf<A>;
  using Vector = Simd::Value<T>;
  using jit::Prefetch;
  constexpr int kLanes = Simd::kLanes<T>;
  const jit::GemmArguments& in = *arguments;

  Vector sums[kRows][kVectors] = {};
  const auto outer_product = [&](int64_t step) {
    Vector b[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (std::is_void_v<InPlace>) {
        b[i] = Simd::Load<T>(in.b + step * kPanelBytes + i * kRegisterBytes);
      } else {
        b[i] = LoadAs<float, InPlace>(in.b + step * in.b_stride +
                                      i * (kLanes * sizeof(InPlace)));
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
        sums[row][i] = MultiplyWords<A>(a, b[i], sums[row][i]);
    }
  };

#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    __builtin_prefetch(in.c + row * in.c_stride);
    __builtin_prefetch(in.c + row * in.c_stride + in.columns * sizeof(T) - 1);
  }
  const std::byte* next = in.prefetch.next;
  int64_t step = 0;
  for (; step + Prefetch::kSteps <= in.steps; step += Prefetch::kSteps) {
#pragma GCC unroll 4
    for (int i = 0; i < Prefetch::kSteps; ++i) outer_product(step + i);
#pragma GCC unroll 4
    for (int i = 0; i < Prefetch::kLines; ++i)
      __builtin_prefetch(next + i * in.prefetch.stride, 0, 2);
    next += in.prefetch.advance;
  }
#pragma GCC unroll 1
  for (; step < in.steps; ++step) outer_product(step);

  // Copies, since a store might change the arguments for all the compiler
  // knows.
  std::byte* c = in.c;
  const int64_t c_stride = in.c_stride;
  const int columns = in.columns;
  const bool accumulate = in.accumulate;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, c += c_stride) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      std::byte* target = c + i * kRegisterBytes;
      const auto total = [&](Vector before) {
        return accumulate ? Simd::Apply<kCardlessAdd, T>(sums[row][i], before)
                          : sums[row][i];
      };
      if (i < kVectors - 1 || columns == kVectors * kLanes) {
        Simd::Store(target, total(Simd::Load<T>(target)));
        continue;
      }
      T tail[kLanes] = {};
      const int count = columns - i * kLanes;
      for (int j = 0; j < kLanes; ++j) {
        if (j < count) tail[j] = reinterpret_cast<T*>(target)[j];
      }
      Simd::Store(tail, total(Simd::Load<T>(tail)));
      for (int j = 0; j < kLanes; ++j) {
        if (j < count) reinterpret_cast<T*>(target)[j] = tail[j];
      }
    }
  }
}

template <typename A, typename InPlace = void, int kRows = jit::kGemmRows,
          int kVectors = kPanelVectors>
jit::GemmFunction* SmallestGemmKernel(const jit::GemmTile& tile) {
  if constexpr (kRows > 1) {
    if (tile.rows < kRows)
      return SmallestGemmKernel<A, InPlace, kRows - 1, kVectors>(tile);
  }
  if constexpr (kVectors > 1 && std::is_void_v<InPlace>) {
    if (tile.columns <= (kVectors - 1) * Simd::kLanes<LaneOf<A>>) {
      return SmallestGemmKernel<A, InPlace, kRows, kVectors - 1>(tile);
    }
  }
  return GemmKernel<A, InPlace, kRows, kVectors>;
}

inline constexpr DtypeSet kNarrowFloats = kFloats & ~(1 << kCardlessF64);

inline jit::GemmFunction* Gemm(const jit::GemmTile& tile) {
  constexpr DtypeSet kWords =
      kWideFloats | 1 << kCardlessI16 |
      (kThisIsa == kCardlessAvx512 ? 1 << kCardlessBF16 | 1 << kCardlessU8 : 0);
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

// The sum of each vector's lanes.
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
  const auto [a, a_stride, b, b_stride, c, c_stride, depth] = *arguments;
  Simd::Value<float> sums[kRows][kDotColumns] = {};
  for (int64_t k = 0; k < depth; k += kLanes) {
#pragma GCC unroll 4
    for (size_t at = 0; at < sizeof(B) * kDotColumns * kLanes;
         at += kCardlessVectorBytes) {
      __builtin_prefetch(b + kDotColumns * (b_stride + k * sizeof(B)) + at);
    }
#pragma GCC unroll 4
    for (int column = 0; column < kDotColumns; ++column) {
      const auto weights =
          LoadAs<float, B>(b + column * b_stride + k * sizeof(B));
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

inline int64_t MultiplyInRegisters(int64_t rounds) {
  constexpr int kChains = 12;
  Simd::Value<float> sums[kChains] = {};
  for (int64_t i = 0; i < rounds; ++i) {
#pragma GCC unroll 12
    for (auto& sum : sums) {
      sum = Simd::Fma<float>(sum, sum, sum);
      asm volatile("" : "+v"(sum));
    }
  }
  return rounds * kChains * 2 * Simd::kLanes<float>;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_
