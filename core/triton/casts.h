// The casts of TTIR. Its integers have no sign, so each cast says how it reads
// them.

#ifndef CARDLESS_CORE_TRITON_CASTS_H_
#define CARDLESS_CORE_TRITON_CASTS_H_

#include <cstdint>

#include "core/triton/graph.h"

namespace cardless::triton {

enum class Sign : uint8_t { kSigned, kUnsigned };

// Extends an integer to a wider dtype, or keeps the low bits for a narrower
// one.
Tile ResizeInteger(Graph& graph, const Tile& tile, Dtype dtype, Sign sign);

// Limits numbers to the range of the integer `dtype`, and keeps their own.
Tile ClampToRange(Graph& graph, const Tile& tile, Dtype dtype, Sign sign);

Tile IntegerToFloat(Graph& graph, const Tile& tile, Dtype dtype, Sign sign);

// Rounds towards zero. As on the cards, the result saturates at 32 or 64 bits,
// and a NaN gives 0. A narrower dtype then keeps the low bits.
Tile FloatToInteger(Graph& graph, const Tile& tile, Dtype dtype, Sign sign);

// Rounds to the nearest even value, unless `truncates` is set.
Tile FloatToFloat(Graph& graph, const Tile& tile, Dtype dtype,
                  bool truncates = false);

// Returns `condition ? a : b`, with the very bits of either.
Tile Choose(Graph& graph, const Tile& condition, const Tile& a, const Tile& b);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_CASTS_H_
