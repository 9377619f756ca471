// The dataflow graph that a kernel is lowered to. Its nodes compute whole
// tiles.
//
// A pure node is shared with any equal one, and is placed in the outermost
// scope that has its inputs. What does not depend on a loop is thus computed
// before the loop, and what does not depend on the program is computed once for
// each thread.

#ifndef CARDLESS_CORE_TRITON_GRAPH_H_
#define CARDLESS_CORE_TRITON_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/launch/compiler.h"
#include "core/triton/frame.h"
#include "core/triton/functions.h"
#include "core/triton/tile.h"

namespace cardless::triton {

// A node's tiles, once they have their places in the frame.
struct Binding {
  Tiles inputs;
  Tile result;
  launch::Compiler& compiler;
  std::string_view op;  // The kernel's name, for listings of generated code.
};

struct Node {
  enum Kind : uint8_t {
    kPure,     // The result depends on the inputs alone.
    kOrdered,  // It stays in its place, but is dropped if nothing uses it.
    kEffect,   // It always runs.
    kVariable,
    kAssign,  // It copies its second input to its first, which is a variable.
    kLabel,
    kJump,  // It goes to `label`, unless it has an input and that is true.
  };

  Kind kind = kPure;
  Dtype dtype = kCardlessBool;
  Dims sizes;  // The result is dense.
  Tiles inputs;
  std::function<Step(const Binding&)> make_step;
  // An elementwise node has these two in place of `make_step`.
  const Function* function = nullptr;
  Dtype lanes = kCardlessI32;
  // The result may take the memory of these inputs, if nothing else needs it.
  // Bit i stands for input i.
  uint32_t reusable_inputs = 0;
  // Whether the values probably count up in steps of one. It is only a hint.
  bool is_ramp = false;
  int label = 0;
  size_t depth = 0;  // How many scopes enclose the node.
};

class Graph {
 public:
  explicit Graph(const Functions& functions) : functions_(functions) {}

  const Functions& functions() const { return functions_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& NodeOf(const Tile& tile) const { return nodes_[tile.node]; }
  // The nodes of the outermost scope, in order. It includes the closed scopes.
  const std::vector<int>& order() const { return scopes_[0]; }

  // The source location of the nodes that are added next.
  int location() const { return location_; }
  void set_location(int location) { location_ = location; }

  // Returns the whole result of the new node. Two pure nodes are equal if they
  // have the same key, inputs and type of result.
  Tile Add(Node node, std::string_view key = "");

  // The nodes that `body` adds go into a scope of their own.
  void InScope(absl::FunctionRef<void()> body);
  // Runs `body` only if the scalar `condition` holds.
  void If(const Tile& condition, absl::FunctionRef<void()> body);
  // Repeats `body`, which has to call its argument with the condition for going
  // on. The variables are those that `body` assigns.
  void Loop(const Tiles& variables,
            absl::FunctionRef<void(absl::FunctionRef<void(const Tile&)>)> body);

  // A variable may be read only in the scope that made it, after the scopes
  // that assign it have closed, or else in a loop that names it.
  Tile Variable(Dtype dtype, const Dims& sizes);
  // Assigns all at once, so a value may be a view of any of the variables.
  void Assign(const Tiles& variables, Tiles values);
  // Copies the present value of a tile into the current scope.
  Tile Snapshot(const Tile& tile);

  // Returns a dense tile with the same values, and copies only if it has to.
  Tile Dense(const Tile& tile);
  // Returns a tile whose last dimension is contiguous. Other dimensions that
  // repeat an element still do so.
  Tile DenseRows(const Tile& tile);
  Tile Reshape(const Tile& tile, const Dims& shape);

 private:
  Tile Copy(const Tile& tile, Node::Kind kind);
  void JumpUnless(const Tile& condition, int label);

  const Functions& functions_;
  std::vector<Node> nodes_;
  std::vector<std::vector<int>> scopes_ = {{}};
  absl::flat_hash_map<std::string, int> pure_nodes_;
  int labels_ = 0;
  int location_ = 0;
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_GRAPH_H_
