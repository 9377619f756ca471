#include "core/triton/memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/triton/elementwise.h"
#include "core/triton/refusal.h"
#include "core/triton/rows.h"

namespace cardless::triton {
namespace {

// Each access has these tiles after the inputs that describe its rows.
enum RowData : uint8_t { kValues = kRowInputs, kExpected, kResult };

constexpr int64_t kSpanWords = sizeof(Span) / sizeof(int32_t);

Span SpanOf(const std::byte* mask, int64_t columns) {
  const auto find = [&](int64_t from, int value) {
    const auto* found = static_cast<const std::byte*>(
        std::memchr(mask + from, value, columns - from));
    return static_cast<int32_t>(found == nullptr ? columns : found - mask);
  };
  const int32_t begin = find(0, 1);
  const int32_t end = find(begin, 0);
  if (find(end, 1) == columns) return {begin, end, 1};
  return {begin, static_cast<int32_t>(columns), 0};
}

// `mask` is dense. The result has a Span in place of each of its rows.
Tile FindSpans(Graph& graph, const Tile& mask) {
  const int64_t columns = mask.sizes.back();
  const int64_t rows = mask.elements() / columns;
  const auto make_step = [=](const Binding& b) {
    return [=, to = b.result.offset, from = b.inputs[0].offset](Frame& frame) {
      for (int64_t row = 0; row < rows; ++row)
        (&frame.At<Span>(to))[row] =
            SpanOf(frame.memory + from + row * columns, columns);
    };
  };
  Dims sizes = mask.sizes;
  sizes.back() = kSpanWords;
  return graph.Add({.dtype = kCardlessI32,
                    .sizes = sizes,
                    .inputs = {mask},
                    .make_step = make_step},
                   "spans");
}

// `offsets` is dense. The result has a step in place of each of its rows.
Tile FindSteps(Graph& graph, const Tile& offsets) {
  const int64_t columns = offsets.sizes.back();
  const int64_t rows = offsets.elements() / columns;
  Functions::FindSteps* find = offsets.dtype == kCardlessI32
                                   ? graph.functions().find_i32_steps
                                   : graph.functions().find_i64_steps;
  const auto make_step = [=](const Binding& b) {
    return [=, to = b.result.offset, from = b.inputs[0].offset](Frame& frame) {
      find(&frame.At<int64_t>(to), frame.memory + from, rows, columns);
    };
  };
  Dims sizes = offsets.sizes;
  sizes.back() = 1;
  return graph.Add({.dtype = kCardlessI64,
                    .sizes = sizes,
                    .inputs = {offsets},
                    .make_step = make_step},
                   "steps");
}

// Returns an order of the dimensions whose last is the likeliest to be
// contiguous in memory. A transposed tile is then read row by row too.
Dims RowOrder(const Graph& graph, const Parts& addresses) {
  const Dims& sizes = addresses[0].tile.sizes;
  Dims order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  const auto merit = [&](int64_t dim) {
    const bool has_ramp = std::ranges::any_of(addresses, [&](const Part& part) {
      return graph.NodeOf(part.tile).is_ramp && part.tile.VariesAlong(dim) &&
             part.tile.Compact().elements() == sizes[dim];
    });
    const bool is_mixed = std::ranges::any_of(addresses, [&](const Part& part) {
      return part.tile.VariesAlong(dim) &&
             part.tile.Compact().elements() > sizes[dim];
    });
    return std::tuple(sizes[dim] > 1, has_ramp && !is_mixed, dim);
  };
  auto* const best = std::ranges::max_element(order, {}, merit);
  std::rotate(best, best + 1, order.end());
  return order;
}

// Splits an access into rows, and builds the node for it.
class Access {
 public:
  Access(Graph& graph, Target target)
      : graph_(graph), shape_(target.addresses[0].tile.sizes) {
    for (Part& part : target.addresses) part.tile = Expand(part.tile);
    order_ = RowOrder(graph, target.addresses);
    for (Part& part : target.addresses) part.tile = part.tile.Permute(order_);
    for (Part& part : target.mask) {
      Require(part.tile.dtype == kCardlessBool, "a mask of bools");
      part.tile = Arrange(part.tile);
    }
    sizes_ = target.addresses[0].tile.sizes;
    layout_ = {.columns = sizes_.back(), .origins = std::move(target.origins)};
    AddAddresses(std::move(target.addresses));
    AddMask(std::move(target.mask));
  }

  // `make(layout, nest, T())` gives the step, where T has the size of a value.
  Tile Add(Node::Kind kind, const Tile& values, const Tile& expected,
           bool has_result, auto make) && {
    Require(values.dtype == expected.dtype, "operands of one type");
    for (const Tile& tile : {values, expected})
      AddInput(graph_.DenseRows(Arrange(tile)));
    const auto make_step = [=, layout = layout_,
                            dtype = values.dtype](const Binding& b) {
      Tiles tiles = b.inputs;
      if (has_result) tiles.push_back(b.result.Select(b.result.rank() - 1, 0));
      Step step;
      VisitDtype(Contains(kFloat8s, dtype) ? kCardlessI8 : dtype,
                 [&]<typename T>() { step = make(layout, Nest(tiles), T()); });
      return step;
    };
    const Tile result = graph_.Add({.kind = kind,
                                    .dtype = values.dtype,
                                    .sizes = has_result ? sizes_ : Dims(),
                                    .inputs = std::move(inputs_),
                                    .make_step = make_step});
    return has_result ? graph_.Reshape(result.Permute(Inverse(order_)), shape_)
                      : result;
  }

 private:
  // A scalar is accessed as one row of one element.
  Tile Expand(const Tile& tile) const {
    return shape_.empty() ? tile.Broadcast({1}) : tile.Broadcast(shape_);
  }
  Tile Arrange(const Tile& tile) const { return Expand(tile).Permute(order_); }

  // Adds the first column of `tile` as the next input.
  void AddInput(const Tile& tile) {
    const Tile firsts =
        tile.rank() == 0 ? tile : tile.Select(tile.rank() - 1, 0);
    inputs_.push_back(firsts.Broadcast(Dims(sizes_.begin(), sizes_.end() - 1)));
  }

  // Removes the parts that vary along a row, and returns them.
  static Parts TakeVarying(Parts& parts) {
    const auto varying =
        std::ranges::stable_partition(parts, [](const Part& part) {
          return !part.tile.VariesAlong(part.tile.rank() - 1);
        });
    Parts taken(varying.begin(), varying.end());
    parts.erase(varying.begin(), varying.end());
    return taken;
  }

  void AddAddresses(Parts parts) {
    Parts varying = TakeVarying(parts);
    const Tile zero = Constant(graph_, kCardlessI64, 0);
    if (parts.empty()) parts = {{zero}};
    AddInput(Convert(graph_, Whole(graph_, std::move(parts)), kCardlessI64));
    if (varying.empty()) {
      AddInput(zero);
      return AddInput(zero);
    }
    if (varying.size() > 1) varying = {{Whole(graph_, varying)}};
    const auto& [tile, scale] = varying[0];
    const Tile offsets =
        graph_.Dense(Convert(graph_, tile, LaneType(tile.dtype)).Compact());
    layout_.offset_bytes = offsets.element_bytes();
    layout_.scale = scale;
    AddInput(offsets);
    AddInput(FindSteps(graph_, offsets));
  }

  void AddMask(Parts parts) {
    const Parts varying = TakeVarying(parts);
    const Tile on = Constant(graph_, kCardlessBool, 1);
    AddInput(parts.empty() ? on : Whole(graph_, parts));
    if (varying.empty()) {
      const Span all = {0, static_cast<int32_t>(layout_.columns), 1};
      AddInput(on);
      return AddInput(Literal(
          graph_, kCardlessI32, {kSpanWords},
          std::string(reinterpret_cast<const char*>(&all), sizeof all)));
    }
    const Tile mask = graph_.Dense(Whole(graph_, varying).Compact());
    layout_.mask_bytes = 1;
    AddInput(mask);
    AddInput(FindSpans(graph_, mask));
  }

  Graph& graph_;
  const Dims shape_;
  Dims order_;
  Dims sizes_;  // The shape, in that order.
  RowLayout layout_;
  Tiles inputs_;
};

auto FailingOutside(Frame& frame, const RowLayout& layout, Instruction writer) {
  return [&frame, &layout, writer](int64_t, uintptr_t address) {
    if (!frame.fault.status.ok()) return;
    frame.Fail(writer.location,
               absl::OutOfRangeError(
                   absl::StrCat("it writes out of bounds, to ",
                                DescribeStray(frame, layout.origins, address,
                                              writer.element_bytes))));
  };
}

template <typename T>
T Update(AtomicOp op, T old, T value, T expected) {
  if (op == AtomicOp::kExchange) return value;
  if (op == AtomicOp::kCompareAndSwap) {
    using Bits = std::array<std::byte, sizeof(T)>;
    return std::bit_cast<Bits>(old) == std::bit_cast<Bits>(expected) ? value
                                                                     : old;
  }
  const auto a = CastElement<LaneOf<T>>(old);
  const auto b = CastElement<LaneOf<T>>(value);
  if (op == AtomicOp::kMax) return a < b || b != b ? value : old;
  if (op == AtomicOp::kMin) return b < a || b != b ? value : old;
  if constexpr (std::is_integral_v<T>) {
    // Extending the sign keeps the order of unsigned numbers too.
    const auto x = static_cast<uint64_t>(a);
    const auto y = static_cast<uint64_t>(b);
    if (op == AtomicOp::kUnsignedMax) return x < y ? value : old;
    if (op == AtomicOp::kUnsignedMin) return y < x ? value : old;
    return static_cast<T>(op == AtomicOp::kAnd   ? x & y
                          : op == AtomicOp::kOr  ? x | y
                          : op == AtomicOp::kXor ? x ^ y
                                                 : x + y);
  } else {
    return a + b;
  }
}

template <typename T>
T ElementAt(const std::byte* row, int64_t column) {
  T element;
  std::memcpy(&element, row + column * sizeof(T), sizeof element);
  return element;
}

}  // namespace

Tile Whole(Graph& graph, Parts parts) {
  if (parts.size() == 1 && parts[0].scale == 1) return parts[0].tile;
  // The partial results of the outer scopes' parts are computed there.
  std::ranges::stable_sort(parts, {}, [&](const Part& part) {
    return graph.NodeOf(part.tile).depth;
  });
  const bool is_mask =
      parts[0].tile.dtype == kCardlessBool && parts[0].scale == 1;
  Tile whole = parts[0].tile;
  for (bool is_first = true; auto [tile, scale] : parts) {
    if (!is_mask) tile = Convert(graph, tile, kCardlessI64);
    const Tile factor = Constant(graph, kCardlessI64, scale);
    if (std::exchange(is_first, false)) {
      whole = scale == 1 ? tile : Map(graph, "mul", {tile, factor});
    } else if (scale == 1) {
      whole = Map(graph, is_mask ? "and" : "add", {whole, tile});
    } else {
      whole = Map(graph, "fma", {tile, factor, whole});
    }
  }
  return whole;
}

Tile Load(Graph& graph, const Target& target, const Tile& other,
          bool is_volatile) {
  const Instruction reader = {graph.location(),
                              static_cast<uint8_t>(other.element_bytes())};
  const auto make = [=, dtype = other.dtype]<typename T>(
                        const RowLayout& layout, const Nest& nest, T) {
    return [=](Frame& frame) {
      if (is_volatile) frame.AwaitTurn();
      RowWalk<sizeof(T)> walk(layout, frame.call);
      nest.ForEachElement(frame.memory, [&](auto at) {
        std::byte* row = at(kResult);
        const auto fill = [&](int64_t begin, int64_t end) {
          if (begin < end)
            std::memcpy(row + begin * sizeof(T),
                        at(kValues) + begin * sizeof(T),
                        (end - begin) * sizeof(T));
        };
        const Span solid = walk.SolidPart(at);
        fill(0, solid.begin);
        fill(solid.end, layout.columns);
        walk.Visit(
            at,
            [&](int64_t column, uintptr_t address, size_t bytes) {
              frame.Read(reader, address, row + column * sizeof(T), bytes);
              if (is_volatile) frame.NotePoll(reader.location, address);
            },
            [&](int64_t column, uintptr_t address) {
              frame.ReadStray(reader.location, dtype, row + column * sizeof(T),
                              [&] {
                                return DescribeStray(frame, layout.origins,
                                                     address, sizeof(T));
                              });
            });
      });
    };
  };
  return Access(graph, target).Add(Node::kOrdered, other, other, true, make);
}

void Store(Graph& graph, const Target& target, const Tile& values) {
  const Instruction writer = {graph.location(),
                              static_cast<uint8_t>(values.element_bytes())};
  const auto make = [=]<typename T>(const RowLayout& layout, const Nest& nest,
                                    T) {
    return [=](Frame& frame) {
      frame.polls = 0;
      RowWalk<sizeof(T)> walk(layout, frame.call);
      nest.ForEachElement(frame.memory, [&](auto at) {
        walk.Visit(
            at,
            [&, row = at(kValues)](int64_t column, uintptr_t address,
                                   size_t bytes) {
              frame.Write(writer, address, row + column * sizeof(T), bytes);
            },
            FailingOutside(frame, layout, writer));
      });
    };
  };
  Access(graph, target)
      .Add(Node::kEffect, values.Bits(), values.Bits(), false, make);
}

Tile Atomic(Graph& graph, const Target& target, AtomicOp op, const Tile& values,
            const Tile& expected) {
  if (Contains(kFloat8s, values.dtype)) Unsupported("atomics on float8");
  const Instruction writer = {
      graph.location(), static_cast<uint8_t>(values.element_bytes()), true};
  const auto make = [=]<typename T>(const RowLayout& layout, const Nest& nest,
                                    T) {
    return [=](Frame& frame) {
      frame.AwaitTurn();
      RowWalk<sizeof(T)> walk(layout, frame.call);
      nest.ForEachElement(frame.memory, [&](auto at) {
        std::memset(at(kResult), 0, layout.columns * sizeof(T));
        const auto update = [&](int64_t column, uintptr_t address,
                                size_t bytes) {
          auto* old = reinterpret_cast<T*>(at(kResult)) + column;
          frame.Read(writer, address, reinterpret_cast<std::byte*>(old), bytes);
          std::array<T, 256> updated;
          const size_t count = bytes / sizeof(T);
          for (size_t done = 0; done < count; done += updated.size()) {
            const size_t piece = std::min(updated.size(), count - done);
            for (size_t i = 0; i < piece; ++i) {
              const int64_t place = column + static_cast<int64_t>(done + i);
              updated[i] =
                  Update(op, old[done + i], ElementAt<T>(at(kValues), place),
                         ElementAt<T>(at(kExpected), place));
            }
            if (std::memcmp(updated.data(), old + done, piece * sizeof(T)) != 0)
              frame.polls = 0;
            frame.Write(writer, address + done * sizeof(T),
                        reinterpret_cast<std::byte*>(updated.data()),
                        piece * sizeof(T));
          }
          frame.NotePoll(writer.location, address);
        };
        walk.Visit(at, update, FailingOutside(frame, layout, writer));
      });
    };
  };
  return Access(graph, target).Add(Node::kEffect, values, expected, true, make);
}

}  // namespace cardless::triton
