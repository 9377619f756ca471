// The nodes that pick, rearrange or count the elements of tiles.

#ifndef CARDLESS_CORE_TRITON_MOVES_H_
#define CARDLESS_CORE_TRITON_MOVES_H_

#include <cstddef>
#include <cstdint>

#include "core/triton/graph.h"

namespace cardless::triton {

// Returns the I32 numbers from `start` on.
Tile Range(Graph& graph, int32_t start, int64_t count);

// Returns the tiles one after another along `dim`.
Tile Concatenate(Graph& graph, const Tiles& tiles, size_t dim);

// A part of a tile. Each offset is an I64 scalar.
struct Window {
  Tiles offsets;
  Dims constant_offsets;  // The values of those offsets that are constants.
  Dims sizes;
  Dims steps;
};

// Reading outside the tile is a stray read, and writing there is an error.
Tile Extract(Graph& graph, const Tile& tile, const Window& window);
Tile Insert(Graph& graph, const Tile& tile, const Window& window,
            const Tile& part);

// Works as torch.gather does. An index outside the tile is a stray read.
Tile Gather(Graph& graph, const Tile& tile, const Tile& indices, size_t axis);

// Sorts along the last dimension. A NaN is greater than every number.
Tile Sort(Graph& graph, const Tile& tile, bool descending);

// Counts how often each number below `bins` occurs where `mask` is true.
Tile Histogram(Graph& graph, const Tile& tile, const Tile& mask, int64_t bins);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_MOVES_H_
