// The matrix microkernels: what one computes, and how it is called. Generated
// and precompiled microkernels both follow these definitions.

#ifndef CARDLESS_JIT_IR_MICROKERNEL_H_
#define CARDLESS_JIT_IR_MICROKERNEL_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/dtype.h"
#include "core/plugin/ir.h"

namespace cardless::jit {

// Identifies a GEMM microkernel, which accumulates one tile of C in registers.
//
// Each step along K multiplies one word of A by one word in each lane of B. A
// word is as wide as an accumulator, and holds values that are adjacent in K:
//
//   A     B     values in a word
//   F32   F32   1
//   F64   F64   1
//   BF16  BF16  2
//   I16   I16   2
//   U8    I8    4
//
// If A is F32, a B that is read in place may also be F16 or BF16.
struct GemmTile {
  Dtype accumulator_type() const { return LaneType(a); }

  bool operator==(const GemmTile&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const GemmTile& tile) {
    return H::combine(std::move(h), tile.a, tile.b, tile.rows, tile.columns,
                      tile.panel_columns, tile.b_in_place);
  }

  Dtype a;
  Dtype b;
  int rows;
  int columns;
  // The width of a packed panel of B. A tile at the right edge of C has fewer
  // columns than this.
  int panel_columns;
  // Whether B is read from its tensor, unpacked. Then nothing past the tile's
  // columns is read.
  bool b_in_place = false;
};

// Memory that a later call of the microkernel will read. After every kSteps
// steps along K, the microkernel prefetches kLines cache lines that are
// `stride` bytes apart, and then adds `advance` to `next`.
struct Prefetch {
  static constexpr int kSteps = 8;
  static constexpr int kLines = 6;
  // A packed panel of B is prefetched from L2 too, this many rows ahead.
  static constexpr int kRowsOfB = 8;

  const std::byte* next;
  int64_t stride;
  int64_t advance;
};

// The arguments of C = A B, or of C += A B. Strides are in bytes.
struct GemmArguments {
  const std::byte* a;  // Each row is `steps` contiguous words.
  int64_t a_stride;
  // A packed panel has `panel_columns` contiguous words for each step.
  const std::byte* b;
  // If B is read in place, this gives the start of each step's row, as a number
  // of elements from `b`.
  const int64_t* b_offsets;
  std::byte* c;  // Each row is contiguous.
  int64_t c_stride;
  int64_t steps;
  Prefetch prefetch;
  int columns;  // A generated microkernel ignores this, and uses its tile's.
  bool accumulate;
};

using GemmFunction = void(const GemmArguments* arguments);

// A dot-product microkernel computes at most kDotRows rows of C, and exactly
// kDotColumns columns, whose sums fill one 128-bit vector.
inline constexpr int kDotRows = 3;
inline constexpr int kDotColumns = 4;

// Identifies a dot-product microkernel. It serves a GEMM with few rows whose B
// is contiguous along K, as the weights of a linear layer are. Its vectors run
// along K, so B is read once and in place.
struct DotTile {
  bool operator==(const DotTile&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const DotTile& tile) {
    return H::combine(std::move(h), tile.b, tile.rows);
  }

  Dtype b;  // F32, F16 or BF16.
  int rows;
};

// The arguments of C += A B. Strides are in bytes.
struct DotArguments {
  const std::byte* a;  // F32, rows x k.
  int64_t a_stride;
  const std::byte* b;  // kDotColumns x k.
  int64_t b_stride;
  std::byte* c;  // F32, rows x kDotColumns.
  int64_t c_stride;
  int64_t k;  // A positive multiple of the number of floats in a register.
};

using DotFunction = void(const DotArguments* arguments);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_IR_MICROKERNEL_H_
