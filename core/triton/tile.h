// A Tile is a strided view of a node's result. Reshaping, broadcasting,
// transposing and slicing only make new views, and so cost nothing at run time.

#ifndef CARDLESS_CORE_TRITON_TILE_H_
#define CARDLESS_CORE_TRITON_TILE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/launch/index_space.h"
#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::triton {

using launch::Cursor;
using launch::Product;
using sim::Dims;

// The methods throw a Refusal for arguments that do not fit the tile.
struct Tile {
  static Tile Dense(int node, Dtype dtype, const Dims& sizes);

  bool operator==(const Tile&) const = default;

  size_t rank() const { return sizes.size(); }
  int64_t elements() const { return Product(sizes); }
  int element_bytes() const { return SizeOf(dtype); }
  bool VariesAlong(size_t dim) const {
    return sizes[dim] > 1 && strides[dim] != 0;
  }
  // Whether the elements lie in row-major order, with no gap or repetition.
  bool is_dense() const;
  // Whether all elements are one and the same.
  bool is_uniform() const { return Compact().elements() == 1; }

  // Reinterprets the bits, as a dtype of the same size.
  Tile As(Dtype other) const;
  // Views the bits as integers, which no conversion can alter.
  Tile Bits() const;
  // A scalar broadcasts to any shape, and a dimension of size 1 to any size.
  Tile Broadcast(const Dims& shape) const;
  // Undoes broadcasting: each dimension that repeats an element gets size 1.
  Tile Compact() const;
  Tile Permute(const Dims& order) const;
  Tile Slice(size_t dim, int64_t start, int64_t count, int64_t step = 1) const;
  // Takes one index along a dimension, and removes that dimension.
  Tile Select(size_t dim, int64_t index) const;
  // Gives nothing if the result would need a copy.
  std::optional<Tile> Reshape(const Dims& shape) const;

  int node = 0;
  Dtype dtype = kCardlessBool;
  Dims sizes;
  Dims strides;  // In elements.
  // The place of the first element, in bytes. It counts from the start of the
  // node's result, and in a Binding from the start of the frame.
  int64_t offset = 0;
};

using Tiles = std::vector<Tile>;

// Returns the order that undoes Permute(order).
Dims Inverse(const Dims& order);

// Iterates over tiles of one shape, as blocks of rows and columns.
class Nest {
 public:
  explicit Nest(std::span<const Tile> tiles);

  // Returns the distance in bytes between the columns of a tile.
  int64_t stride(size_t tile) const { return tracks_[tile].stride; }

  // Calls `visit(cursors, rows, columns)` for blocks that cover the tiles.
  void ForEachBlock(std::byte* memory, auto visit) const {
    Cursor cursors[launch::kMaxLoopOperands];
    for (size_t i = 0; i < tracks_.size(); ++i) {
      cursors[i] = {memory + tracks_[i].offset, tracks_[i].stride,
                    tracks_[i].row_stride};
    }
    visit(cursors, rows_, columns_);
    for (int64_t block = 1; block < blocks_; ++block) {
      Advance(block, cursors);
      visit(cursors, rows_, columns_);
    }
  }

  // Calls `visit(at)` for each element, where `at(i)` is its address in tile i.
  void ForEachElement(std::byte* memory, auto visit) const {
    ForEachBlock(memory, [&](const Cursor* at, int64_t rows, int64_t columns) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          visit([&](int i) {
            return at[i].data + row * at[i].row_stride + column * at[i].stride;
          });
        }
      }
    });
  }

 private:
  struct Track {
    int64_t offset;
    int64_t stride;
    int64_t row_stride;
  };
  // One dimension, with each tile's stride in bytes.
  struct Level {
    int64_t size;
    std::vector<int64_t> strides;
  };

  // Moves the cursors from the block before `block` to that one.
  void Advance(int64_t block, Cursor* cursors) const;

  absl::InlinedVector<Track, 4> tracks_;
  int64_t rows_;
  int64_t columns_;
  int64_t blocks_ = 1;
  std::vector<Level> outer_;  // The innermost comes first.
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_TILE_H_
