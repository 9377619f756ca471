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

struct GemmTile {
  bool operator==(const GemmTile&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const GemmTile& tile) {
    return H::combine(std::move(h), tile.type, tile.rows, tile.columns);
  }

  Dtype type;  // F32 or F64.
  int rows;
  int columns;
};

// C = A B, or C += A B. Strides are in bytes.
struct GemmArguments {
  const std::byte* a;  // rows x depth, each row contiguous.
  int64_t a_stride;
  const std::byte* b;  // An aligned panel: depth rows of GemmPanelBytes().
  std::byte* c;        // rows x columns, each row contiguous.
  int64_t c_stride;
  int64_t depth;
  int columns;  // For precompiled kernels; generated ones have it built in.
  bool accumulate;
};

using GemmFunction = void(const GemmArguments* arguments);

// A GemmFunction.
CodeOrError Compile(const GemmTile& tile, CardlessIsa isa);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_GEMM_EMITTER_H_
