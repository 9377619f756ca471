#include "core/triton/reductions.h"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/launch/kernels.h"
#include "core/triton/casts.h"
#include "core/triton/elementwise.h"
#include "core/triton/moves.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

void CheckAxis(const Tiles& inputs, size_t axis) {
  Require(!inputs.empty() && axis < inputs[0].rank(), "an axis of the tile");
  for (const Tile& input : inputs)
    Require(input.sizes == inputs[0].sizes, "operands of the same shape");
}

// Runs a function's own reduction or scan. Narrow floats accumulate in float32.
Tile AlongAxis(Graph& graph, const Tile& input, size_t axis,
               const Function& function, bool is_scan) {
  const Dtype lanes = LaneType(input.dtype);
  const std::span<const int64_t> all = input.sizes;
  const AxisShape shape = {Product(all.first(axis)), all[axis],
                           Product(all.subspan(axis + 1))};
  Dims sizes = input.sizes;
  if (!is_scan) sizes[axis] = 1;
  Function::AlongAxis* code =
      is_scan ? function.For(lanes).scan : function.For(lanes).reduce;
  const auto make_step = [=](const Binding& b) {
    return [=, to = b.result.offset, from = b.inputs[0].offset](Frame& frame) {
      code(frame.memory + to, frame.memory + from, shape);
    };
  };
  const Tile result =
      graph.Add({.dtype = lanes,
                 .sizes = sizes,
                 .inputs = {graph.Dense(Convert(graph, input, lanes))},
                 .make_step = make_step},
                absl::StrCat(function.name, " along ", axis));
  return Convert(graph, result, input.dtype);
}

Tiles Slices(Tiles tiles, size_t axis, int64_t start, int64_t count,
             int64_t step = 1) {
  for (Tile& tile : tiles) tile = tile.Slice(axis, start, count, step);
  return tiles;
}

Tiles Combine(Graph& graph, Tiles earlier, const Tiles& later,
              const Combiner& combiner) {
  earlier.insert(earlier.end(), later.begin(), later.end());
  // A combiner uses its arguments several times, so they are gathered once.
  for (Tile& tile : earlier) tile = graph.DenseRows(tile);
  Tiles results = combiner.apply(earlier);
  Require(results.size() == later.size(), "a combined value for each operand");
  for (Tile& result : results) result = result.Broadcast(later[0].sizes);
  return results;
}

// Combines neighbours, and then their results, so that the order of the
// elements is kept. The axis remains, with size 1.
Tiles ReduceByPairs(Graph& graph, const Tiles& inputs, size_t axis,
                    const Combiner& combiner) {
  const int64_t length = inputs[0].sizes[axis];
  if (length == 1) return inputs;
  const auto reduce = [&](const Tiles& tiles) {
    return ReduceByPairs(graph, tiles, axis, combiner);
  };
  const auto head = static_cast<int64_t>(std::bit_floor<uint64_t>(length));
  if (head < length) {
    const Tiles first = reduce(Slices(inputs, axis, 0, head));
    return Combine(graph, first,
                   reduce(Slices(inputs, axis, head, length - head)), combiner);
  }
  return reduce(Combine(graph, Slices(inputs, axis, 0, length / 2, 2),
                        Slices(inputs, axis, 1, length / 2, 2), combiner));
}

// Each round doubles the number of elements that a partial result covers.
Tiles ScanByDoubling(Graph& graph, Tiles tiles, size_t axis,
                     const Combiner& combiner) {
  const int64_t length = tiles[0].sizes[axis];
  for (int64_t done = 1; done < length; done *= 2) {
    const Tiles rest =
        Combine(graph, Slices(tiles, axis, 0, length - done),
                Slices(tiles, axis, done, length - done), combiner);
    for (size_t i = 0; i < tiles.size(); ++i)
      tiles[i] =
          Concatenate(graph, {tiles[i].Slice(axis, 0, done), rest[i]}, axis);
  }
  return tiles;
}

sim::Operand OperandOf(const Tile& tile) {
  return {.dtype = static_cast<uint8_t>(tile.dtype),
          .element_bytes = static_cast<uint8_t>(tile.element_bytes()),
          .sizes = tile.sizes,
          .strides = tile.strides};
}

Step DotStep(const Binding& b) {
  const Tiles tiles = {b.inputs[0], b.inputs[1], b.result, b.inputs[2]};
  sim::Launch plan;
  plan.op = b.op;
  for (const Tile& tile : tiles) plan.operands.push_back(OperandOf(tile));
  const int batch = static_cast<int>(b.result.rank()) - 2;
  if (absl::Status status =
          launch::PlanContraction(b.compiler, {batch, 1, 1}, plan);
      !status.ok()) {
    throw Refusal{std::move(status)};
  }
  return [kernel = std::move(plan.kernel), operands = std::move(plan.operands),
          tiles](Frame& frame) {
    sim::Launch gemm = {.operands = operands, .threads = frame.dot_threads};
    for (size_t i = 0; i < tiles.size(); ++i)
      gemm.operands[i].data = frame.memory + tiles[i].offset;
    if (absl::Status status = kernel->Run(gemm, frame.pool); !status.ok())
      frame.Fail(0, std::move(status));
  };
}

}  // namespace

Tiles Reduce(Graph& graph, const Tiles& inputs, size_t axis,
             const Combiner& combiner) {
  CheckAxis(inputs, axis);
  Tiles results =
      combiner.function != nullptr
          ? Tiles{AlongAxis(graph, inputs[0], axis, *combiner.function, false)}
          : ReduceByPairs(graph, inputs, axis, combiner);
  for (Tile& result : results) result = result.Select(axis, 0);
  return results;
}

Tiles Scan(Graph& graph, Tiles inputs, size_t axis, bool reverses,
           const Combiner& combiner) {
  CheckAxis(inputs, axis);
  const auto in_order = [&](Tiles tiles) {
    for (Tile& tile : tiles) tile = reverses ? Flip(graph, tile, axis) : tile;
    return tiles;
  };
  inputs = in_order(std::move(inputs));
  return in_order(
      combiner.function != nullptr
          ? Tiles{AlongAxis(graph, inputs[0], axis, *combiner.function, true)}
          : ScanByDoubling(graph, std::move(inputs), axis, combiner));
}

// Only a copy takes negative strides, so the view is copied at once.
Tile Flip(Graph& graph, const Tile& tile, size_t axis) {
  CheckAxis({tile}, axis);
  const int64_t length = tile.sizes[axis];
  return graph.Dense(tile.Slice(axis, length - 1, length, -1));
}

Tile Dot(Graph& graph, const Tile& a, const Tile& b, const Tile& addend) {
  Require(addend.rank() >= 2 && b.rank() == addend.rank(), "matrices");
  const auto factor = [&](const Tile& tile) {
    if (Contains(kFloat8s, tile.dtype))
      return FloatToFloat(graph, tile, kCardlessF16);
    if (!IsFloat(tile.dtype) && tile.dtype != kCardlessI8)
      Unsupported("tl.dot of integers other than int8");
    return tile.Compact().sizes == tile.sizes ? tile : graph.Dense(tile);
  };
  return graph.Add({.dtype = addend.dtype,
                    .sizes = addend.sizes,
                    .inputs = {factor(a), factor(b), addend},
                    .make_step = DotStep,
                    .reusable_inputs = 1 << 2},
                   "dot");
}

}  // namespace cardless::triton
