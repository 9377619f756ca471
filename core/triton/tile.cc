#include "core/triton/tile.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/triton/module.h"
#include "core/triton/refusal.h"

namespace cardless::triton {

Tile Tile::Dense(int node, Dtype dtype, const Dims& sizes) {
  Tile tile = {node, dtype, sizes, Dims(sizes.size(), 0)};
  int64_t stride = 1;
  for (size_t dim = sizes.size(); dim-- > 0; stride *= sizes[dim]) {
    Require(sizes[dim] > 0 && sizes[dim] <= kMostTileElements / stride,
            "a tile within the limit on elements");
    tile.strides[dim] = stride;
  }
  return tile;
}

bool Tile::is_dense() const {
  int64_t stride = 1;
  for (size_t dim = rank(); dim-- > 0; stride *= sizes[dim]) {
    if (sizes[dim] > 1 && strides[dim] != stride) return false;
  }
  return true;
}

Tile Tile::As(Dtype other) const {
  Require(SizeOf(other) == element_bytes(), "types of the same width");
  Tile view = *this;
  view.dtype = other;
  return view;
}

Tile Tile::Bits() const {
  if (dtype == kCardlessBool) return *this;
  const int bytes = element_bytes();
  return As(bytes == 1   ? kCardlessI8
            : bytes == 2 ? kCardlessI16
            : bytes == 4 ? kCardlessI32
                         : kCardlessI64);
}

Tile Tile::Broadcast(const Dims& shape) const {
  Require(rank() == 0 || rank() == shape.size(), "operands of the same rank");
  Tile view = {node, dtype, shape, Dims(shape.size(), 0), offset};
  for (size_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == 1) continue;
    Require(sizes[dim] == shape[dim], "operands of the same shape");
    view.strides[dim] = strides[dim];
  }
  return view;
}

Tile Tile::Compact() const {
  Tile view = *this;
  for (size_t dim = 0; dim < rank(); ++dim) {
    if (strides[dim] == 0) view.sizes[dim] = 1;
  }
  return view;
}

Tile Tile::Permute(const Dims& order) const {
  Require(order.size() == rank(), "an order of all dimensions");
  const Dims places = Inverse(order);
  Tile view = *this;
  for (size_t dim = 0; dim < rank(); ++dim) {
    view.sizes[places[dim]] = sizes[dim];
    view.strides[places[dim]] = strides[dim];
  }
  return view;
}

Tile Tile::Slice(size_t dim, int64_t start, int64_t count, int64_t step) const {
  const auto is_inside = [&](int64_t i) { return i >= 0 && i < sizes[dim]; };
  Require(dim < rank() && count > 0 && count <= kMostTileElements &&
              step >= -kMostTileElements && step <= kMostTileElements &&
              is_inside(start) && is_inside(start + (count - 1) * step),
          "a slice inside its tile");
  Tile view = *this;
  view.offset += start * strides[dim] * element_bytes();
  view.sizes[dim] = count;
  view.strides[dim] *= count == 1 ? 0 : step;
  return view;
}

Tile Tile::Select(size_t dim, int64_t index) const {
  Tile view = Slice(dim, index, 1);
  view.sizes.erase(view.sizes.begin() + dim);
  view.strides.erase(view.strides.begin() + dim);
  return view;
}

std::optional<Tile> Tile::Reshape(const Dims& shape) const {
  Tile view = Dense(node, dtype, shape);
  Require(view.elements() == elements(), "a reshape that keeps each element");
  view.offset = offset;
  if (is_dense()) return view;
  // Otherwise each dimension has to be split into whole new ones.
  size_t source = rank();
  int64_t left = 1;
  int64_t stride = 0;
  for (size_t dim = shape.size(); dim-- > 0;) {
    while (left == 1 && source > 0) {
      left = sizes[--source];
      stride = strides[source];
    }
    if (left % shape[dim] != 0) {
      if (!is_uniform()) return std::nullopt;
      return Tile{node, dtype, shape, Dims(shape.size(), 0), offset};
    }
    view.strides[dim] = stride;
    left /= shape[dim];
    stride *= shape[dim];
  }
  return view;
}

Dims Inverse(const Dims& order) {
  Dims places(order.size(), -1);
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    const int64_t dim = order[place];
    Require(dim >= 0 && dim < std::ssize(order) && places[dim] < 0,
            "a permutation");
    places[dim] = place;
  }
  return places;
}

Nest::Nest(std::span<const Tile> tiles) {
  const Dims& sizes = tiles[0].sizes;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    if (sizes[dim] == 1) continue;
    Level level = {sizes[dim]};
    for (const Tile& tile : tiles)
      level.strides.push_back(tile.strides[dim] * tile.element_bytes());
    const auto continues = [&](int64_t outer, int64_t inner) {
      return outer == inner * outer_.back().size;
    };
    if (!outer_.empty() &&
        std::ranges::equal(level.strides, outer_.back().strides, continues)) {
      outer_.back().size *= level.size;
    } else {
      outer_.push_back(std::move(level));
    }
  }
  while (outer_.size() < 2)
    outer_.push_back({1, std::vector<int64_t>(tiles.size())});
  columns_ = outer_[0].size;
  rows_ = outer_[1].size;
  for (size_t i = 0; i < tiles.size(); ++i) {
    tracks_.push_back(
        {tiles[i].offset, outer_[0].strides[i], outer_[1].strides[i]});
  }
  outer_.erase(outer_.begin(), outer_.begin() + 2);
  for (const Level& level : outer_) blocks_ *= level.size;
}

void Nest::Advance(int64_t block, Cursor* cursors) const {
  for (const Level& level : outer_) {
    const bool wraps = block % level.size == 0;
    for (size_t i = 0; i < tracks_.size(); ++i)
      cursors[i].data += level.strides[i] * (wraps ? 1 - level.size : 1);
    if (!wraps) return;
    block /= level.size;
  }
}

}  // namespace cardless::triton
