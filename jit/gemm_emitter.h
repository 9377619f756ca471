// The matrix microkernel: one tile of C, summed in registers.

#ifndef CARDLESS_JIT_GEMM_EMITTER_H_
#define CARDLESS_JIT_GEMM_EMITTER_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "jit/code.h"

namespace cardless::jit {

// The largest tile: it fills the vector registers.
inline constexpr int kGemmRows = 6;
constexpr int GemmPanelBytes(CardlessIsa isa) {
  if (isa >= kCardlessAvx512) return 4 * 64;
  return isa == kCardlessAvx2 ? 2 * 32 : 2 * 16;
}

// A step of the depth multiplies one word of A by a word in each lane of B. A
// word is as wide as a sum, and holds adjacent values of the depth:
//
//   A     B     values  needs
//   F32   F32   1
//   F64   F64   1
//   BF16  BF16  2       AVX512-BF16
//   I16   I16   2
//   U8    I8    4       AVX512-VNNI
//
// With an A of F32, a B that is read in place may also be F16 or BF16.
struct GemmTile {
  Dtype sum_type() const { return LaneType(a); }
  int values_per_step() const { return SizeOf(sum_type()) / SizeOf(a); }

  bool operator==(const GemmTile&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const GemmTile& tile) {
    return H::combine(std::move(h), tile.a, tile.b, tile.rows, tile.columns,
                      tile.b_in_place);
  }

  Dtype a;
  Dtype b;
  int rows;
  int columns;
  bool b_in_place = false;  // Only for a whole panel's columns.
};

// What a later call will want. In each round of kSteps, kLines cache lines that
// are `stride` apart are fetched, and then `next` advances.
struct Prefetch {
  static constexpr int kSteps = 8;
  static constexpr int kLines = 3;

  const std::byte* next;
  int64_t stride;
  int64_t advance;
};

// C = A B, or C += A B. Strides are in bytes.
struct GemmArguments {
  const std::byte* a;  // rows x steps, each row contiguous.
  int64_t a_stride;
  const std::byte* b;  // Steps of GemmPanelBytes() each, unless it is in place.
  int64_t b_stride;    // Only if it is.
  std::byte* c;        // rows x columns, each row contiguous.
  int64_t c_stride;
  int64_t steps;
  Prefetch prefetch;
  int columns;  // For precompiled kernels; generated ones have it built in.
  bool accumulate;
};

using GemmFunction = void(const GemmArguments* arguments);

// A GemmFunction.
CodeOrError Compile(const GemmTile& tile, CardlessIsa isa);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_GEMM_EMITTER_H_
