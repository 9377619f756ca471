// Lowers a module to a graph. lowering.cc has the operations on tiles, and
// control_flow.cc has the loops, branches and calls.

#ifndef CARDLESS_CORE_TRITON_LOWERING_H_
#define CARDLESS_CORE_TRITON_LOWERING_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/triton/graph.h"
#include "core/triton/memory.h"
#include "core/triton/module.h"
#include "core/triton/moves.h"
#include "core/triton/origins.h"

namespace cardless::triton {

class Lowering {
 public:
  Lowering(const Module& module, const std::vector<Origins>& origins,
           Graph& graph);

  // Throws a Refusal, and leaves the graph's location at the refused operation.
  void LowerKernel();

 private:
  using Values = std::span<const ValueId>;
  using Handler = void (Lowering::*)(const Operation&);
  class Branches;

  // ---- Values ----

  const Type& TypeOf(ValueId value) const;
  const Parts& PartsOf(ValueId value) const;
  Tile TileOf(ValueId value) { return Whole(graph_, PartsOf(value)); }
  Tiles TilesOf(Values values);
  void Set(ValueId value, Parts parts);
  void SetAll(Values values, const Tiles& tiles);
  // Sets the result to a view of each part of the first operand.
  void SetView(const Operation& op, absl::FunctionRef<Tile(const Tile&)> view);

  // ---- lowering.cc ----

  void Lower(const Operation& op);
  // Lowers all but the terminator, which it returns.
  const Operation& LowerBlock(const Block& block);
  // Applies a region that is written for scalars to whole tiles.
  Tiles LowerLifted(const Block& block, const Tiles& arguments);
  Target TargetOf(const Operation& op, size_t mask_index) const;
  std::optional<int64_t> ConstantOf(ValueId value) const;
  Window WindowOf(const Operation& op, size_t next_operand);

  void LowerIgnored(const Operation& op);
  void LowerLiteral(const Operation& op);
  void LowerProgramId(const Operation& op);
  void LowerRange(const Operation& op);
  void LowerView(const Operation& op);
  void LowerSplit(const Operation& op);
  void LowerJoin(const Operation& op);
  void LowerSlice(const Operation& op);
  void LowerPicking(const Operation& op);
  void LowerAddPointer(const Operation& op);
  void LowerAnd(const Operation& op);
  void LowerLoad(const Operation& op);
  void LowerStore(const Operation& op);
  void LowerAtomic(const Operation& op);
  void LowerDot(const Operation& op);
  void LowerReduction(const Operation& op);
  void LowerMessage(const Operation& op);
  void LowerArithmetic(const Operation& op);

  // ---- control_flow.cc ----

  Tiles VariablesFor(Values values);
  Tiles Snapshots(const Tiles& tiles);
  bool MovesUniformly(ValueId yielded, ValueId argument) const;
  void LowerFunction(const Operation& function, Values results);
  void LowerCall(const Operation& op);
  void LowerScope(const Operation& op);
  void LowerIf(const Operation& op);
  void LowerFor(const Operation& op);
  void LowerWhile(const Operation& op);

  const Module& module_;
  const std::vector<Origins>& origins_;
  Graph& graph_;
  std::vector<Parts> values_;
  std::vector<const Operation*> definitions_;
  // Whether an annotation asks the cast that gives the value to saturate.
  std::vector<bool> saturates_;
  std::array<Tile, 3> program_ids_;
  // Whether values are tiles where their types say scalars.
  bool is_lifted_ = false;
  int depth_ = 0;
  int64_t operations_ = 0;
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_LOWERING_H_
