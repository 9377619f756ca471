// The core's own precompiled kernels, and the shapes of their GEMM tiles.
// native/native.cc is compiled once for each ISA, and fills in one table.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "jit/ir/microkernel.h"

namespace cardless::launch {

// The dtypes that are computed as float32.
inline constexpr DtypeSet kNarrowFloats = kFloats & ~(1 << kCardlessF64);

// A two-dimensional strided view. Strides and offsets count elements.
struct Grid {
  std::byte* data;
  CardlessDtype dtype;
  int64_t stride = 1;
  int64_t row_stride = 0;
  // If this is set, it gives the start of each row instead of `row_stride`.
  const int64_t* row_offsets = nullptr;
};

// Describes one family of GEMM microkernels to the blocking code, which assumes
// no tile shape of its own. Generated and precompiled code use the same config,
// so that the JIT can fall back to precompiled code for any tile.
struct GemmConfig {
  // What the CPU needs beyond the features that the kernels were built for.
  CardlessFeatures required;
  // The config applies if A and B both have one of these dtypes, and if the
  // GEMM accumulates in the lane type of `a`.
  DtypeSet inputs;
  // The dtypes into which A and B are packed.
  CardlessDtype a;
  CardlessDtype b;
  int rows;     // The height of a full tile (MR).
  int columns;  // The width of a full tile, and of a packed panel of B (NR).
  int k_group;  // How many adjacent values of K one step multiplies (KR).
  // Fills row i of `to` with words, each of which holds one column of the
  // `k_group` rows of `from` that start at i * k_group. `from` has the dtype
  // `b`, and counts as zero beyond `rows`. It is null if `k_group` is 1.
  void (*interleave)(const Grid& to, const Grid& from, int64_t rows,
                     int64_t columns);
};

// Returns whether NativeKernels::transpose takes these dtypes.
constexpr bool CanTranspose(CardlessDtype to, CardlessDtype from) {
  if (to == from) return SizeOf(to) >= 2 && SizeOf(to) <= 8;
  return Contains(kNarrowFloats, to) && Contains(kNarrowFloats, from);
}

struct NativeKernels {
  int register_bytes;
  // Whether a partial vector is as fast to load as a whole one.
  bool masks_are_free;
  // The fastest comes first. Every pair of dtypes that the matrix engine
  // accepts has a config that requires no feature.
  std::span<const GemmConfig> gemm_configs;

  // Sets to[i][j] = from[i][j], for any two dtypes.
  void (*convert)(const Grid& to, const Grid& from, int64_t rows,
                  int64_t columns);
  // Sets to[j][i] = from[i][j]. Both grids have stride 1.
  void (*transpose)(const Grid& to, const Grid& from, int64_t rows,
                    int64_t columns);
  // Does the same for 32-bit words, whatever the dtypes. `columns` counts
  // words.
  void (*transpose_words)(const Grid& to, const Grid& from, int64_t rows,
                          int64_t columns);
  // Sets to[i] += from[i], for F32, F64 or I32.
  void (*add)(CardlessDtype dtype, std::byte* to, const std::byte* from,
              int64_t count);

  // Writes the words [first, first + count) of a random sequence, which takes
  // four at `counter` from each of Philox's subsequences in turn.
  void (*philox)(uint64_t seed, uint64_t counter, int64_t first, int64_t count,
                 uint32_t* words);

  // These look up a microkernel. A GemmTile has to fit one of `gemm_configs`.
  jit::GemmFunction* (*gemm)(const jit::GemmTile& tile);
  jit::DotFunction* (*dot)(const jit::DotTile& tile);

  // Runs multiply-adds at the core's peak rate, and returns the number of
  // floating-point operations. The benchmark compares GEMMs with that rate.
  int64_t (*multiply_in_registers)(int64_t rounds);
};

// Returns the table of the build that needs `kFeatures`. Any CPU may read the
// table, but only one with those features may call its functions.
template <CardlessFeatures kFeatures>
const NativeKernels& NativeKernelsBuiltFor();

// Every architecture has a baseline build.
template <>
const NativeKernels& NativeKernelsBuiltFor<0>();

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_H_
