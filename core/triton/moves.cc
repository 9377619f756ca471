#include "core/triton/moves.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/triton/copier.h"
#include "core/triton/elementwise.h"
#include "core/triton/module.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// Places a window in a tile at run time.
class Placement {
 public:
  // `offsets` have their places in the frame.
  Placement(const Tile& tile, const Window& window,
            std::span<const Tile> offsets)
      : tile_(tile), view_(tile), steps_(window.steps) {
    view_.sizes = window.sizes;
    for (size_t dim = 0; dim < tile.rank(); ++dim) {
      view_.strides[dim] *= window.steps[dim];
      offsets_.push_back(offsets[dim].offset);
    }
  }

  // The window, with every offset at 0. It may be larger than the tile.
  const Tile& view() const { return view_; }

  // Returns how many bytes after the tile's first element an element of the
  // window lies, or nothing if it is outside the tile.
  std::optional<int64_t> Find(const Frame& frame, int64_t element) const {
    int64_t place = 0;
    for (size_t dim = tile_.rank(); dim-- > 0;) {
      const int64_t offset = frame.At<int64_t>(offsets_[dim]);
      const int64_t reach =
          element == 0 ? 0 : element % view_.sizes[dim] * steps_[dim];
      if (offset < -reach || offset >= tile_.sizes[dim] - reach)
        return std::nullopt;
      place += (offset + reach) * tile_.strides[dim];
      if (element != 0) element /= view_.sizes[dim];
    }
    return place * tile_.element_bytes();
  }

  // Returns the place of the window's first element, if all of it is inside.
  std::optional<int64_t> FindWhole(const Frame& frame) const {
    return Find(frame, view_.elements() - 1) ? Find(frame, 0) : std::nullopt;
  }

  std::string Describe(const Frame& frame) const {
    Dims offsets;
    for (const int64_t place : offsets_)
      offsets.push_back(frame.At<int64_t>(place));
    return absl::StrCat("a slice of shape (", absl::StrJoin(view_.sizes, ", "),
                        ") at (", absl::StrJoin(offsets, ", "),
                        ") in a tile of shape (",
                        absl::StrJoin(tile_.sizes, ", "), ")");
  }

 private:
  Tile tile_;
  Tile view_;
  Dims steps_;
  Dims offsets_;
};

Tiles WithOffsets(Tiles inputs, const Window& window) {
  const size_t rank = inputs[0].rank();
  const auto is_sane = [](int64_t n) {
    return n >= 0 && n <= kMostTileElements;
  };
  Require(window.offsets.size() == rank && window.sizes.size() == rank &&
              window.steps.size() == rank &&
              std::ranges::all_of(window.sizes, is_sane) &&
              std::ranges::all_of(window.steps, is_sane),
          "a slice of the tile's rank");
  for (const Tile& offset : window.offsets) {
    Require(offset.dtype == kCardlessI64, "offsets of the type index");
    inputs.push_back(offset);
  }
  return inputs;
}

// Gives nothing unless the window is known to lie inside the tile.
std::optional<Tile> ViewOf(Tile tile, const Window& window) {
  if (window.constant_offsets.size() != tile.rank()) return std::nullopt;
  for (size_t dim = 0; dim < tile.rank(); ++dim) {
    const int64_t start = window.constant_offsets[dim];
    if (start < 0 ||
        start >= tile.sizes[dim] - (window.sizes[dim] - 1) * window.steps[dim])
      return std::nullopt;
    tile = tile.Slice(dim, start, window.sizes[dim], window.steps[dim]);
  }
  return tile;
}

template <typename T>
void SortRows(T* data, int64_t elements, int64_t length, bool descending) {
  const auto is_less = [](T a, T b) { return a < b || (a == a && b != b); };
  for (T* row = data; row < data + elements; row += length) {
    std::sort(row, row + length, is_less);
    if (descending) std::reverse(row, row + length);
  }
}

}  // namespace

Tile Range(Graph& graph, int32_t start, int64_t count) {
  const auto make_step = [=](const Binding& b) {
    return [=, at = b.result.offset](Frame& frame) {
      std::iota(&frame.At<uint32_t>(at), &frame.At<uint32_t>(at) + count,
                start);
    };
  };
  return graph.Add({.dtype = kCardlessI32,
                    .sizes = {count},
                    .make_step = make_step,
                    .is_ramp = true},
                   absl::StrCat("range ", start));
}

Tile Concatenate(Graph& graph, const Tiles& tiles, size_t dim) {
  Require(dim < tiles[0].rank(), "a dimension of the tile");
  Dims sizes = tiles[0].sizes;
  int64_t total = 0;
  for (const Tile& tile : tiles) {
    Require(tile.rank() == sizes.size(), "operands of the same rank");
    total += sizes[dim] = tile.sizes[dim];
    Require(tile.sizes == sizes && tile.dtype == tiles[0].dtype,
            "operands of the same type");
  }
  sizes[dim] = total;
  const auto make_step = [dim](const Binding& b) {
    std::vector<Step> copies;
    int64_t start = 0;
    for (const Tile& input : b.inputs) {
      copies.push_back(CopyStep(b.result.Slice(dim, start, input.sizes[dim]),
                                input, b.compiler));
      start += input.sizes[dim];
    }
    return [copies](Frame& frame) {
      for (const Step& copy : copies) copy(frame);
    };
  };
  return graph.Add({.dtype = tiles[0].dtype,
                    .sizes = sizes,
                    .inputs = tiles,
                    .make_step = make_step},
                   "concatenate");
}

Tile Extract(Graph& graph, const Tile& tile, const Window& window) {
  const Tiles inputs = WithOffsets({tile}, window);
  if (const std::optional<Tile> view = ViewOf(tile, window)) return *view;
  const auto make_step = [window,
                          location = graph.location()](const Binding& b) {
    const Placement placement(b.inputs[0], window,
                              std::span(b.inputs).subspan(1));
    return [=, copy = Copier(b.result, placement.view(), b.compiler),
            result = b.result, source = b.inputs[0].offset](Frame& frame) {
      if (const std::optional<int64_t> shift = placement.FindWhole(frame))
        return copy(frame, 0, *shift);
      const int bytes = result.element_bytes();
      for (int64_t i = 0, count = result.elements(); i < count; ++i) {
        std::byte* element = frame.memory + result.offset + i * bytes;
        if (const std::optional<int64_t> place = placement.Find(frame, i)) {
          std::memcpy(element, frame.memory + source + *place, bytes);
        } else {
          frame.ReadStray(location, result.dtype, element,
                          [&] { return placement.Describe(frame); });
        }
      }
    };
  };
  return graph.Add({.kind = Node::kOrdered,
                    .dtype = tile.dtype,
                    .sizes = window.sizes,
                    .inputs = inputs,
                    .make_step = make_step});
}

Tile Insert(Graph& graph, const Tile& tile, const Window& window,
            const Tile& part) {
  Require(part.dtype == tile.dtype, "operands of one type");
  const auto make_step = [window,
                          location = graph.location()](const Binding& b) {
    const Placement placement(b.result, window, std::span(b.inputs).subspan(2));
    return [=, keep = CopyStep(b.result, b.inputs[0], b.compiler),
            copy = Copier(placement.view(), b.inputs[1], b.compiler)](
               Frame& frame) {
      keep(frame);
      if (const std::optional<int64_t> shift = placement.FindWhole(frame))
        return copy(frame, *shift, 0);
      frame.Fail(location, absl::OutOfRangeError(
                               absl::StrCat("it writes out of bounds, to ",
                                            placement.Describe(frame))));
    };
  };
  return graph.Add(
      {.kind = Node::kOrdered,
       .dtype = tile.dtype,
       .sizes = tile.sizes,
       .inputs = WithOffsets({tile, graph.Reshape(part, window.sizes)}, window),
       .make_step = make_step,
       .reusable_inputs = 1});
}

Tile Gather(Graph& graph, const Tile& tile, const Tile& indices, size_t axis) {
  Require(axis < tile.rank(), "an axis of the tile");
  const auto make_step = [axis, location = graph.location()](const Binding& b) {
    const Tile& source = b.inputs[0];
    const int64_t size = source.sizes[axis];
    const int64_t stride = source.strides[axis] * source.element_bytes();
    const Nest nest(
        std::array{b.result, b.inputs[1],
                   source.Slice(axis, 0, 1).Broadcast(b.result.sizes)});
    Step step;
    VisitDtype<kBools | kIntegers>(source.Bits().dtype, [&]<typename T>() {
      step = [=, dtype = source.dtype](Frame& frame) {
        nest.ForEachElement(frame.memory, [&](auto at) {
          const int64_t index = *reinterpret_cast<int64_t*>(at(1));
          if (index >= 0 && index < size) {
            std::memcpy(at(0), at(2) + index * stride, sizeof(T));
            return;
          }
          frame.ReadStray(location, dtype, at(0), [&] {
            return absl::StrCat("index ", index,
                                " of a tile's dimension of size ", size);
          });
        });
      };
    });
    return step;
  };
  return graph.Add({.kind = Node::kOrdered,
                    .dtype = tile.dtype,
                    .sizes = indices.sizes,
                    .inputs = {tile, Convert(graph, indices, kCardlessI64)},
                    .make_step = make_step});
}

Tile Sort(Graph& graph, const Tile& tile, bool descending) {
  Require(tile.rank() > 0, "a tile to sort");
  const Dtype lanes = LaneType(tile.dtype);
  const auto make_step = [=](const Binding& b) {
    Step step;
    VisitDtype<kWideFloats | 1 << kCardlessI32 | 1 << kCardlessI64>(
        lanes, [&]<typename T>() {
          step = [=, copy = CopyStep(b.result, b.inputs[0], b.compiler),
                  result = b.result,
                  source = b.inputs[0].offset](Frame& frame) {
            copy(frame);
            SortRows(&frame.At<T>(result.offset), result.elements(),
                     result.sizes.back(), descending);
          };
        });
    return step;
  };
  const Tile sorted = graph.Add({.dtype = lanes,
                                 .sizes = tile.sizes,
                                 .inputs = {Convert(graph, tile, lanes)},
                                 .make_step = make_step,
                                 .reusable_inputs = 1},
                                descending ? "sort down" : "sort up");
  return Convert(graph, sorted, tile.dtype);
}

Tile Histogram(Graph& graph, const Tile& tile, const Tile& mask, int64_t bins) {
  const auto make_step = [bins](const Binding& b) {
    return [=, nest = Nest(b.inputs), result = b.result.offset](Frame& frame) {
      int32_t* counts = &frame.At<int32_t>(result);
      std::fill_n(counts, bins, 0);
      nest.ForEachElement(frame.memory, [&](auto at) {
        const int64_t bin = *reinterpret_cast<int64_t*>(at(0));
        if (bin >= 0 && bin < bins && *at(1) != std::byte{0}) ++counts[bin];
      });
    };
  };
  return graph.Add({.dtype = kCardlessI32,
                    .sizes = {bins},
                    .inputs = {Convert(graph, tile, kCardlessI64),
                               mask.Broadcast(tile.sizes)},
                    .make_step = make_step},
                   "histogram");
}

}  // namespace cardless::triton
