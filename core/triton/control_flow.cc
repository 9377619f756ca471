// Lowering: loops, branches and calls.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/triton/casts.h"
#include "core/triton/elementwise.h"
#include "core/triton/lowering.h"
#include "core/triton/refusal.h"

namespace cardless::triton {

// Lowers a function that has several blocks, as an early `return` gives it.
//
// Each block has a flag that a branch to it sets, and runs if that is set. Its
// scope lies inside that of its immediate dominator, whose values it may use.
class Lowering::Branches {
 public:
  Branches(Lowering& lowering, const Region& blocks, Tiles results)
      : lowering_(lowering),
        graph_(lowering.graph_),
        blocks_(blocks),
        results_(std::move(results)),
        states_(blocks.size()) {
    constexpr size_t kMostBlocks = 1024;
    if (blocks.size() > kMostBlocks)
      Unsupported("functions of more than ", kMostBlocks, " blocks");
    Visit(0);
    std::ranges::reverse(order_);
    for (size_t place = 0; place < order_.size(); ++place)
      states_[order_[place]].place = place;
    for (const size_t block : order_) {
      for (const size_t next : states_[block].successors)
        AddPredecessor(next, block);
      if (block == 0) continue;
      State& state = states_[block];
      state.arguments = lowering.VariablesFor(blocks[block].arguments);
      state.is_reached = graph_.Variable(kCardlessBool, {});
      graph_.Assign({state.is_reached}, {Constant(graph_, kCardlessBool, 0)});
    }
  }

  void Lower(size_t block) {
    const Operation& end = lowering_.LowerBlock(blocks_[block]);
    if (end.name == "tt.return") {
      graph_.Assign(results_, lowering_.TilesOf(end.operands));
    } else if (end.name == "cf.br") {
      Branch(end, block, 0);
    } else if (end.name == "cf.cond_br") {
      const Tile condition = lowering_.TileOf(end.operand(0));
      graph_.If(condition, [&] { Branch(end, block, 0); });
      graph_.If(MapWith(graph_, "xor", condition, 1),
                [&] { Branch(end, block, 1); });
    } else {
      Unsupported("the operation ", end.name);
    }
    for (const size_t next : order_) {
      const State& state = states_[next];
      if (next == 0 || state.dominator != block) continue;
      graph_.If(state.is_reached, [&] {
        lowering_.SetAll(blocks_[next].arguments,
                         lowering_.Snapshots(state.arguments));
        Lower(next);
      });
    }
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  struct State {
    std::vector<size_t> successors;
    bool is_visited = false;
    size_t place = 0;  // The index in `order_`.
    size_t dominator = kNone;
    Tile is_reached;
    Tiles arguments;
  };

  void Visit(size_t block) {
    if (std::exchange(states_[block].is_visited, true)) return;
    Require(!blocks_[block].operations.empty(), "a terminator");
    for (const std::string& label : blocks_[block].operations.back().successors)
      Visit(states_[block].successors.emplace_back(FindBlock(blocks_, label)));
    order_.push_back(block);
  }

  // The dominator of a block is the nearest one that all its predecessors
  // share.
  void AddPredecessor(size_t successor, size_t predecessor) {
    if (states_[successor].place <= states_[predecessor].place)
      Unsupported("a loop that is made of branches");
    size_t& dominator = states_[successor].dominator;
    if (dominator == kNone) dominator = predecessor;
    while (dominator != predecessor) {
      size_t& later = states_[dominator].place > states_[predecessor].place
                          ? dominator
                          : predecessor;
      later = states_[later].dominator;
    }
  }

  void Branch(const Operation& branch, size_t block, size_t successor) {
    Require(successor < states_[block].successors.size(), "a successor");
    const State& next = states_[states_[block].successors[successor]];
    graph_.Assign(next.arguments,
                  lowering_.TilesOf(BranchOperands(branch, successor)));
    graph_.Assign({next.is_reached}, {Constant(graph_, kCardlessBool, 1)});
  }

  Lowering& lowering_;
  Graph& graph_;
  const Region& blocks_;
  const Tiles results_;
  std::vector<State> states_;
  // The blocks that can be reached, each after all its predecessors.
  std::vector<size_t> order_;
};

Tiles Lowering::VariablesFor(Values values) {
  Tiles variables;
  for (const ValueId value : values)
    variables.push_back(
        graph_.Variable(TypeOf(value).dtype, TypeOf(value).shape));
  return variables;
}

Tiles Lowering::Snapshots(const Tiles& tiles) {
  Tiles snapshots;
  for (const Tile& tile : tiles) snapshots.push_back(graph_.Snapshot(tile));
  return snapshots;
}

void Lowering::LowerFunction(const Operation& function, Values results) {
  const Region& blocks = function.regions[0];
  if (blocks.size() == 1)
    return SetAll(results, TilesOf(LowerBlock(blocks[0]).operands));
  if (is_lifted_) Unsupported("a `return` inside a branch of a combiner");
  const Tiles variables = VariablesFor(results);
  Branches(*this, blocks, variables).Lower(0);
  SetAll(results, variables);
}

void Lowering::LowerCall(const Operation& op) {
  const Operation& callee = module_.Function(op.String("callee"));
  const Values parameters = callee.regions[0][0].arguments;
  for (size_t i = 0; i < parameters.size(); ++i)
    Set(parameters[i], PartsOf(op.operand(i)));
  LowerFunction(callee, op.results);
}

// A scope says which of the card's cores runs its body, and changes no value.
void Lowering::LowerScope(const Operation& op) {
  SetAll(op.results, TilesOf(LowerBlock(op.body()).operands));
}

void Lowering::LowerIf(const Operation& op) {
  const Tile condition = TileOf(op.operand(0));
  const auto branch = [&](size_t region) {
    return TilesOf(LowerBlock(op.body(region)).operands);
  };
  // Each element has its own condition, so both branches are computed.
  if (is_lifted_) {
    Tiles results = branch(0);
    const Tiles others = results.empty() ? results : branch(1);
    Require(others.size() == results.size(), "two branches with equal results");
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = Choose(graph_, condition, results[i], others[i]);
    return SetAll(op.results, results);
  }
  const Tiles results = VariablesFor(op.results);
  graph_.If(condition, [&] { graph_.Assign(results, branch(0)); });
  if (op.regions.size() > 1 && !op.regions[1].empty()) {
    graph_.If(MapWith(graph_, "eq", condition, 0),
              [&] { graph_.Assign(results, branch(1)); });
  }
  SetAll(op.results, results);
}

// Returns whether a loop moves a tile of pointers as a whole, as in
// `pointers += BLOCK * stride`.
bool Lowering::MovesUniformly(ValueId yielded, ValueId argument) const {
  if (TypeOf(argument).pointee_bytes == 0 || TypeOf(argument).shape.empty())
    return false;
  for (int steps = 0; yielded != argument; ++steps) {
    const Operation* add = definitions_[yielded];
    if (add == nullptr || add->name != "tt.addptr" || steps == 64) return false;
    const Operation* offset = definitions_[add->operand(1)];
    const bool is_uniform = offset != nullptr &&
                            (offset->name == "tt.splat" ||
                             (offset->name == "arith.constant" &&
                              offset->Attribute("value").find_first_of("[\"") ==
                                  std::string_view::npos));
    if (!is_uniform) return false;
    yielded = add->operand(0);
  }
  return true;
}

void Lowering::LowerFor(const Operation& op) {
  if (is_lifted_) Unsupported("a loop inside a combiner");
  const Block& body = op.body();
  const Values yielded = body.operations.back().operands;
  const size_t count = op.results.size();
  Require(body.arguments.size() == count + 1 && yielded.size() == count,
          "a value for each of a loop's arguments");

  // For pointers that move as a whole, the loop carries only the distance. The
  // parts that it leaves alone are then analysed once, before the loop.
  std::vector<Parts> fixed(count);
  Tiles variables;
  Tiles values;
  for (size_t i = 0; i < count; ++i) {
    const ValueId initial = op.operand(3 + i);
    if (MovesUniformly(yielded[i], body.arguments[i + 1]))
      fixed[i] = PartsOf(initial);
    values.push_back(fixed[i].empty() ? TileOf(initial)
                                      : Constant(graph_, kCardlessI64, 0));
    variables.push_back(graph_.Variable(values[i].dtype, values[i].sizes));
  }
  values.push_back(TileOf(op.operand(0)));
  const Tile index =
      variables.emplace_back(graph_.Variable(values[count].dtype, {}));
  graph_.Assign(variables, values);

  const auto set = [&](Values targets, const Tiles& tiles) {
    for (size_t i = 0; i < count; ++i) {
      Parts parts = fixed[i];
      parts.push_back({tiles[i].Broadcast(TypeOf(targets[i]).shape)});
      Set(targets[i], std::move(parts));
    }
  };
  graph_.Loop(variables, [&](auto go_on) {
    Set(body.arguments[0], {{index}});
    set(Values(body.arguments).subspan(1), variables);
    go_on(Map(graph_, op.Flag("unsignedCmp") ? "ltu" : "lt",
              {index, TileOf(op.operand(1))}));
    LowerBlock(body);
    for (size_t i = 0; i < count; ++i) {
      const Parts& parts = PartsOf(yielded[i]);
      Require(parts.size() > fixed[i].size(),
              "each definition before its uses");
      values[i] = Whole(
          graph_, Parts(parts.begin() + std::ssize(fixed[i]), parts.end()));
      if (!fixed[i].empty())
        values[i] = graph_.Reshape(values[i].Compact(), {});
    }
    values[count] = Map(graph_, "add", {index, TileOf(op.operand(2))});
    graph_.Assign(variables, values);
  });
  set(op.results, Snapshots(variables));
}

void Lowering::LowerWhile(const Operation& op) {
  if (is_lifted_) Unsupported("a loop inside a combiner");
  const Tiles variables = VariablesFor(op.body(0).arguments);
  graph_.Assign(variables, TilesOf(op.operands));
  Tiles passed;
  graph_.Loop(variables, [&](auto go_on) {
    SetAll(op.body(0).arguments, variables);
    const Operation& test = LowerBlock(op.body(0));
    const Tile condition = TileOf(test.operand(0));
    passed = TilesOf(Values(test.operands).subspan(1));
    go_on(condition);
    SetAll(op.body(1).arguments, passed);
    graph_.Assign(variables, TilesOf(LowerBlock(op.body(1)).operands));
  });
  SetAll(op.results, Snapshots(passed));
}

}  // namespace cardless::triton
