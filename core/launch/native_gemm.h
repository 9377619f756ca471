// The precompiled twin of jit/gemm_emitter.cc. Part of native.cc.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "core/plugin/backends.h"
#include "core/plugin/target.h"
#include "jit/gemm_emitter.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

inline constexpr int kRegisterBytes = CARDLESS_REGISTER_BYTES;
inline constexpr CardlessIsa kThisIsa = kRegisterBytes == 64 ? kCardlessAvx512
                                        : kRegisterBytes == 32
                                            ? kCardlessAvx2
                                            : kCardlessBaseline;
inline constexpr int kPanelBytes = jit::GemmPanelBytes(kThisIsa);

template <typename T, int kRows, int kVectors>
void GemmKernel(const jit::GemmArguments* arguments) {
  using Vector = Simd::Value<T>;
  constexpr int kLanes = Simd::kLanes<T>;
  const auto [a, a_stride, b, c, c_stride, depth, columns, accumulate] =
      *arguments;

  Vector sums[kRows][kVectors] = {};
  const auto outer_product = [&](int64_t k) [[gnu::always_inline]] {
    const std::byte* panel_row = b + k * kPanelBytes;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Vector factor =
          Simd::Constant(reinterpret_cast<const T*>(a + row * a_stride)[k]);
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        sums[row][i] =
            Simd::Fma<T>(factor, Simd::Load<T>(panel_row + i * kRegisterBytes),
                         sums[row][i]);
      }
    }
  };

#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    __builtin_prefetch(c + row * c_stride);
    __builtin_prefetch(c + row * c_stride + columns * sizeof(T) - 1);
  }
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) outer_product(k);

#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      T* target = reinterpret_cast<T*>(c + row * c_stride) + i * kLanes;
      const Vector sum = sums[row][i];
      if (i < kVectors - 1 || columns == kVectors * kLanes) {
        Simd::Store(target, accumulate ? sum + Simd::Load<T>(target) : sum);
        continue;
      }
      T tail[kLanes];
      Simd::Store(tail, sum);
      for (int j = 0; j < columns - i * kLanes; ++j) {
        target[j] = accumulate ? tail[j] + target[j] : tail[j];
      }
    }
  }
}

template <typename T, int kRows = jit::kGemmRows,
          int kVectors = kPanelBytes / kRegisterBytes>
jit::GemmFunction* SmallestGemmKernel(const jit::GemmTile& tile) {
  if constexpr (kRows > 1) {
    if (tile.rows < kRows) {
      return SmallestGemmKernel<T, kRows - 1, kVectors>(tile);
    }
  }
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * Simd::kLanes<T>) {
      return SmallestGemmKernel<T, kRows, kVectors - 1>(tile);
    }
  }
  return GemmKernel<T, kRows, kVectors>;
}

inline jit::GemmFunction* Gemm(const jit::GemmTile& tile) {
  return tile.type == kCardlessF32 ? SmallestGemmKernel<float>(tile)
                                   : SmallestGemmKernel<double>(tile);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_GEMM_H_
