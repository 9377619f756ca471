// Reductions, scans and matrix products of tiles.

#ifndef CARDLESS_CORE_TRITON_REDUCTIONS_H_
#define CARDLESS_CORE_TRITON_REDUCTIONS_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "core/triton/graph.h"

namespace cardless::triton {

// How two elements become one. It has to be associative.
struct Combiner {
  // If the combiner is just one function, its own code does the work.
  const Function* function;
  // Otherwise this is applied to whole tiles. It takes the earlier elements of
  // every input and then the later ones, and it need not be commutative.
  absl::FunctionRef<Tiles(const Tiles&)> apply;
};

// The inputs have one shape. The results lack the axis.
Tiles Reduce(Graph& graph, const Tiles& inputs, size_t axis,
             const Combiner& combiner);

// Each element of a result includes its own element of the input.
Tiles Scan(Graph& graph, Tiles inputs, size_t axis, bool reverses,
           const Combiner& combiner);

Tile Flip(Graph& graph, const Tile& tile, size_t axis);

// Returns addend + a b, through the matrix engine. The tiles are matrices, or
// batches of them.
Tile Dot(Graph& graph, const Tile& a, const Tile& b, const Tile& addend);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_REDUCTIONS_H_
