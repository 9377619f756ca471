#include "core/triton/elementwise.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/launch/loop.h"
#include "core/triton/copier.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// Returns the order of dimensions in which the first full input lies in memory.
// Computing in that order keeps a transposed tile contiguous.
Dims MemoryOrder(const Tiles& inputs, const Dims& sizes) {
  Dims order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  for (const Tile& input : inputs) {
    if (input.Compact().sizes != sizes) continue;
    Dims sorted = order;
    std::ranges::stable_sort(sorted, std::greater(), [&](int64_t dim) {
      return sizes[dim] > 1 ? input.strides[dim] : INT64_MAX;
    });
    return input.Compact().is_dense() ? order : sorted;
  }
  return order;
}

bool KeepsRamp(const Graph& graph, const Function& function,
               const Tiles& inputs) {
  static constexpr std::string_view kKeeping[] = {
      "identity", "add", "sub", "rem", "min", "max", "select"};
  return std::ranges::count(kKeeping, function.name) > 0 &&
         std::ranges::any_of(inputs, [&](const Tile& input) {
           return graph.NodeOf(input).is_ramp;
         });
}

Tile AddElementwise(Graph& graph, const Function& function, Tiles inputs,
                    Dtype lanes, Dtype dtype) {
  const Dims shape = std::ranges::max(inputs, {}, &Tile::rank).sizes;
  Dims sizes(shape.size(), 1);
  for (Tile& input : inputs) {
    if (Contains(kFloat8s, input.dtype)) Unsupported("arithmetic in float8");
    input = input.Broadcast(shape);
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (input.VariesAlong(dim)) sizes[dim] = shape[dim];
    }
  }
  const Dims order = MemoryOrder(inputs, sizes);
  const bool is_scalar = Product(sizes) == 1;
  const bool converts = function.name == "identity";
  for (Tile& input : inputs) {
    input.sizes = sizes;
    input = is_scalar ? graph.Reshape(input, {}) : input.Permute(order);
    // A function's scalar code takes and gives only its lane type.
    if (is_scalar && !converts) input = Convert(graph, input, lanes);
  }
  const bool gives_lanes = is_scalar && !converts && !function.gives_bool;
  const Tile result =
      graph.Add({.dtype = gives_lanes ? lanes : dtype,
                 .sizes = inputs[0].sizes,
                 .inputs = inputs,
                 .function = &function,
                 .lanes = lanes,
                 .reusable_inputs = converts ? 0 : ~0U,
                 .is_ramp = !is_scalar && KeepsRamp(graph, function, inputs)},
                function.name);
  return (is_scalar ? Convert(graph, result, dtype)
                    : result.Permute(Inverse(order)))
      .Broadcast(shape);
}

Step ScalarStep(const Node& node, const Binding& binding) {
  std::array<int64_t, 3> at = {};
  std::ranges::transform(binding.inputs, at.begin(), &Tile::offset);
  return [at, result = binding.result.offset,
          function = node.function->For(node.lanes).scalar](Frame& frame) {
    std::byte* memory = frame.memory;
    function(memory + result, memory + at[0], memory + at[1], memory + at[2]);
  };
}

// Connects the members to each other and to the operands of their loop.
struct Wiring {
  explicit Wiring(std::span<const Member> members) {
    for (const Member& member : members) {
      auto& own = wires.emplace_back();
      for (const Tile& input : member.binding.inputs) {
        const auto source = std::ranges::find(members, input.node, &Member::id);
        own.push_back(source != members.end()
                          ? launch::Link::Forward(
                                static_cast<int>(source - members.begin()))
                          : OperandFor(input, members.size() > 1));
      }
      own.push_back(member.is_stored
                        ? OperandFor(member.binding.result, /*shares=*/false)
                        : launch::Link::kDropped);
    }
  }

  int OperandFor(const Tile& tile, bool shares) {
    const auto known = std::ranges::find(operands, tile);
    if (shares && known != operands.end())
      return static_cast<int>(known - operands.begin());
    operands.push_back(tile);
    return static_cast<int>(operands.size()) - 1;
  }

  Tiles operands;
  std::vector<std::vector<int>> wires;
};

launch::Chain ChainOf(std::span<const Member> members, const Wiring& wiring,
                      const Nest& nest) {
  launch::Chain chain;
  for (const Member& member : members) {
    const std::vector<int>& wires = wiring.wires[chain.size()];
    launch::Link link = {{*member.node->function->formula, member.node->lanes}};
    for (size_t i = 0; i < wires.size(); ++i) {
      const Tiles& inputs = member.binding.inputs;
      const Dtype dtype =
          i < inputs.size() ? inputs[i].dtype : member.node->dtype;
      const int64_t stride =
          wires[i] < 0 ? SizeOf(dtype) : nest.stride(wires[i]);
      link.spec.Add(dtype, stride == SizeOf(dtype) ? jit::Pattern::kContiguous
                           : stride == 0           ? jit::Pattern::kBroadcast
                                                   : jit::Pattern::kStrided);
      link.wires[i] = static_cast<int8_t>(wires[i]);
    }
    chain.push_back(link);
  }
  return chain;
}

}  // namespace

const Function* FindFunction(const Graph& graph, std::string_view name) {
  const std::span<const Function> all = graph.functions().all;
  const auto found = std::ranges::find(all, name, &Function::name);
  return found == all.end() ? nullptr : &*found;
}

Tile Literal(Graph& graph, Dtype dtype, const Dims& sizes, std::string bytes) {
  Require(std::ssize(bytes) == Product(sizes) * SizeOf(dtype),
          "a constant with a value for each element");
  const std::string key = absl::StrCat("literal ", bytes);
  return graph.Add({.dtype = dtype,
                    .sizes = sizes,
                    .make_step =
                        [bytes = std::move(bytes)](const Binding& b) {
                          return [bytes, at = b.result.offset](Frame& frame) {
                            std::memcpy(frame.memory + at, bytes.data(),
                                        bytes.size());
                          };
                        }},
                   key);
}

Tile Map(Graph& graph, std::string_view name, Tiles inputs) {
  const Function& function = *FindFunction(graph, name);
  Require(std::ssize(inputs) == function.formula->input_count,
          absl::StrCat(function.formula->input_count, " operands"));
  const Dtype dtype = inputs.back().dtype;
  const Dtype lanes = LaneType(dtype);
  if (function.For(lanes).scalar == nullptr)
    Unsupported(name, " for operands of this dtype");
  return AddElementwise(graph, function, std::move(inputs), lanes,
                        function.gives_bool ? kCardlessBool : dtype);
}

Tile Convert(Graph& graph, const Tile& tile, Dtype dtype) {
  if (tile.dtype == dtype) return tile;
  if (Contains(kFloat8s, dtype)) Unsupported("this conversion to float8");
  return AddElementwise(graph, *FindFunction(graph, "identity"), {tile},
                        LaneType(tile.dtype), dtype);
}

Step ElementwiseStep(std::span<const Member> members) {
  const Node& node = *members[0].node;
  const Binding& binding = members[0].binding;
  if (members.size() == 1 && node.function->name == "identity")
    return CopyStep(binding.result, binding.inputs[0], binding.compiler);
  if (node.sizes.empty()) return ScalarStep(node, binding);

  const Wiring wiring(members);
  Nest nest(wiring.operands);
  const launch::Chain chain = ChainOf(members, wiring, nest);
  const std::shared_ptr<const launch::Loop> loop = OrRefuse(
      chain.size() == 1 ? binding.compiler.GetLoop(chain[0].spec, binding.op)
                        : binding.compiler.GetLoop(chain, {&binding.op, 1}));
  return [nest = std::move(nest), loop](Frame& frame) {
    nest.ForEachBlock(frame.memory, [&](const Cursor* cursors, int64_t rows,
                                        int64_t columns) {
      loop->Apply(cursors, rows, columns);
    });
  };
}

}  // namespace cardless::triton
