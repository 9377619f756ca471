// The nodes that apply a Function to each element, and the steps that run them.

#ifndef CARDLESS_CORE_TRITON_ELEMENTWISE_H_
#define CARDLESS_CORE_TRITON_ELEMENTWISE_H_

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/triton/graph.h"

namespace cardless::triton {

// Returns null if there is no function of that name.
const Function* FindFunction(const Graph& graph, std::string_view name);

// Returns a tile with the given bytes, which are its elements in row-major
// order.
Tile Literal(Graph& graph, Dtype dtype, const Dims& sizes, std::string bytes);

// Returns a scalar, which is `value` cast to `dtype`.
template <typename Number>
Tile Constant(Graph& graph, Dtype dtype, Number value) {
  std::string bytes(SizeOf(dtype), '\0');
  VisitDtype(dtype, [&]<typename T>() {
    const T element = CastElement<T>(value);
    std::memcpy(bytes.data(), &element, sizeof element);
  });
  return Literal(graph, dtype, {}, std::move(bytes));
}

// Applies a named function to tiles of one shape, any of which may be a scalar
// instead. It computes in the lane type of the last input's dtype, and rounds
// to that dtype. Elements that broadcasting repeats are computed only once.
Tile Map(Graph& graph, std::string_view name, Tiles inputs);

// Like Map(), with a number as the last input. The number takes the dtype of
// `tile`.
template <typename Number>
Tile MapWith(Graph& graph, std::string_view function, const Tile& tile,
             Number number) {
  return Map(graph, function, {tile, Constant(graph, tile.dtype, number)});
}

// Casts as C++ does. Only U8 counts as unsigned, a bool is 0 or 1, and a float
// has to be within the range of an integer dtype.
Tile Convert(Graph& graph, const Tile& tile, Dtype dtype);

// One elementwise node of a step.
struct Member {
  int id;
  const Node* node;
  Binding binding;
  bool is_stored;  // Whether anything outside the step uses the result.
};

// Makes one step of nodes that have the same sizes. Only the JIT takes several.
// A node may use an earlier one's result only as a whole, in its own dtype.
Step ElementwiseStep(std::span<const Member> members);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_ELEMENTWISE_H_
