#include "core/triton/graph.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/triton/copier.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

constexpr size_t kMostNodes = 1 << 20;

std::string KeyOf(const Node& node, std::string_view key) {
  std::string text =
      absl::StrCat(key, ";", node.dtype, ";", absl::StrJoin(node.sizes, ","));
  for (const Tile& input : node.inputs) {
    absl::StrAppend(&text, ";", input.node, ",", input.dtype, ",",
                    input.offset);
    for (size_t dim = 0; dim < input.rank(); ++dim) {
      absl::StrAppend(&text, ",", input.sizes[dim], "x",
                      input.VariesAlong(dim) ? input.strides[dim] : 0);
    }
  }
  return text;
}

}  // namespace

Tile Graph::Add(Node node, std::string_view key) {
  if (nodes_.size() == kMostNodes)
    Unsupported("kernels of more than ", kMostNodes, " operations");
  Tile result =
      Tile::Dense(static_cast<int>(nodes_.size()), node.dtype, node.sizes);
  node.depth = scopes_.size() - 1;
  if (node.kind == Node::kPure) {
    const auto [known, is_new] =
        pure_nodes_.try_emplace(KeyOf(node, key), result.node);
    result.node = known->second;
    if (!is_new) return result;
    size_t deepest = 0;
    for (const Tile& input : node.inputs)
      deepest = std::max(deepest, NodeOf(input).depth);
    node.depth = std::min(node.depth, deepest);
  }
  scopes_[node.depth].push_back(result.node);
  nodes_.push_back(std::move(node));
  return result;
}

void Graph::InScope(absl::FunctionRef<void()> body) {
  scopes_.emplace_back();
  body();
  const std::vector<int> inner = std::move(scopes_.back());
  scopes_.pop_back();
  scopes_.back().insert(scopes_.back().end(), inner.begin(), inner.end());
}

void Graph::JumpUnless(const Tile& condition, int label) {
  Require(condition.dtype == kCardlessBool && condition.elements() == 1,
          "a condition that is one bool");
  Add({.kind = Node::kJump, .inputs = {condition}, .label = label});
}

void Graph::If(const Tile& condition, absl::FunctionRef<void()> body) {
  const int end = labels_++;
  InScope([&] {
    JumpUnless(condition, end);
    body();
    Add({.kind = Node::kLabel, .label = end});
  });
}

void Graph::Loop(
    const Tiles& variables,
    absl::FunctionRef<void(absl::FunctionRef<void(const Tile&)>)> body) {
  const int start = labels_++;
  const int end = labels_++;
  InScope([&] {
    for (const Tile& variable : variables)
      nodes_[variable.node].depth = scopes_.size() - 1;
    Add({.kind = Node::kLabel, .label = start});
    body([&](const Tile& condition) { JumpUnless(condition, end); });
    Add({.kind = Node::kJump, .label = start});
    Add({.kind = Node::kLabel, .label = end});
  });
}

Tile Graph::Variable(Dtype dtype, const Dims& sizes) {
  return Add({.kind = Node::kVariable, .dtype = dtype, .sizes = sizes});
}

void Graph::Assign(const Tiles& variables, Tiles values) {
  Require(variables.size() == values.size(), "a value for each variable");
  for (size_t i = 0; i < values.size(); ++i) {
    Require(values[i].dtype == variables[i].dtype, "a value of the same type");
    if (values[i] != variables[i] &&
        std::ranges::count(variables, values[i].node, &Tile::node) > 0) {
      values[i] = Snapshot(values[i]);
    }
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == variables[i]) continue;
    Add({.kind = Node::kAssign,
         .inputs = {variables[i], values[i].Broadcast(variables[i].sizes)},
         .make_step = [](const Binding& b) {
           return CopyStep(b.inputs[0], b.inputs[1], b.compiler);
         }});
  }
}

Tile Graph::Copy(const Tile& tile, Node::Kind kind) {
  return Add({.kind = kind,
              .dtype = tile.dtype,
              .sizes = tile.sizes,
              .inputs = {tile},
              .make_step =
                  [](const Binding& b) {
                    return CopyStep(b.result, b.inputs[0], b.compiler);
                  },
              .reusable_inputs = 1},
             "copy");
}

Tile Graph::Snapshot(const Tile& tile) {
  return Copy(tile.Compact(), Node::kOrdered).Broadcast(tile.sizes);
}

Tile Graph::Dense(const Tile& tile) {
  return tile.is_dense() ? tile : Copy(tile, Node::kPure);
}

Tile Graph::DenseRows(const Tile& tile) {
  if (tile.sizes.back() == 1 || tile.strides.back() == 1) return tile;
  Tile rows = tile.Compact();
  rows.sizes.back() = tile.sizes.back();
  return Dense(rows).Broadcast(tile.sizes);
}

Tile Graph::Reshape(const Tile& tile, const Dims& shape) {
  const std::optional<Tile> view = tile.Reshape(shape);
  return view ? *view : Reshape(Dense(tile), shape);
}

}  // namespace cardless::triton
