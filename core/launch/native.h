// The core's own precompiled kernels. native/native.cc is compiled once for
// each ISA.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_H_

#include <cstddef>
#include <cstdint>

#include "core/plugin/abi.h"
#include "jit/dot_emitter.h"
#include "jit/gemm_emitter.h"

namespace cardless::launch {

// Rows of evenly spaced elements. Strides and offsets count elements.
struct Grid {
  std::byte* data;
  CardlessDtype dtype;
  int64_t stride = 1;
  int64_t row_stride = 0;
  const int64_t* row_offsets = nullptr;  // If set, in place of `row_stride`.
};

struct NativeKernels {
  // to[i][j] = from[i][j], for any two dtypes.
  void (*convert)(const Grid& to, const Grid& from, int64_t rows,
                  int64_t columns);
  // to[j][i] = from[i][j], from a float to F32 or F64. Both have stride 1.
  void (*transpose)(const Grid& to, const Grid& from, int64_t rows,
                    int64_t columns);
  // Fills each word of `to` with a column of 2 or 4 dense rows of `from`.
  void (*interleave)(std::byte* to, const std::byte* from, int element_bytes,
                     int64_t steps, int64_t columns);

  jit::GemmFunction* (*gemm)(const jit::GemmTile& tile);
  jit::DotFunction* (*dot)(const jit::DotTile& tile);
  // Runs at the core's peak for a while. Gives the count of operations.
  int64_t (*multiply_in_registers)(int64_t rounds);
};

template <CardlessIsa kIsa>
const NativeKernels& NativeKernelsFor();

template <>
const NativeKernels& NativeKernelsFor<kCardlessBaseline>();
template <>
const NativeKernels& NativeKernelsFor<kCardlessAvx2>();
template <>
const NativeKernels& NativeKernelsFor<kCardlessAvx512>();

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_H_
