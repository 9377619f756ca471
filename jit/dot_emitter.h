// The microkernel for a few rows: dot products with columns of B that are
// contiguous, as the weights of a linear layer are. B is read once, in place.

#ifndef CARDLESS_JIT_DOT_EMITTER_H_
#define CARDLESS_JIT_DOT_EMITTER_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "jit/code.h"

namespace cardless::jit {

inline constexpr int kDotRows = 3;
inline constexpr int kDotColumns = 4;
// The floats in a register.
constexpr int DotLanes(CardlessIsa isa) {
  if (isa >= kCardlessAvx512) return 16;
  return isa == kCardlessAvx2 ? 8 : 4;
}

struct DotTile {
  bool operator==(const DotTile&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const DotTile& tile) {
    return H::combine(std::move(h), tile.b, tile.rows);
  }

  Dtype b;  // F32, F16 or BF16.
  int rows;
};

// C += A B. Strides are in bytes.
struct DotArguments {
  const std::byte* a;  // F32, rows x depth.
  int64_t a_stride;
  const std::byte* b;  // kDotColumns x depth.
  int64_t b_stride;
  std::byte* c;  // F32, rows x kDotColumns.
  int64_t c_stride;
  int64_t depth;  // A positive multiple of DotLanes().
};

using DotFunction = void(const DotArguments* arguments);

// A DotFunction.
CodeOrError Compile(const DotTile& tile, CardlessIsa isa);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_DOT_EMITTER_H_
