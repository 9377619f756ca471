// Lowers the operations of TTIR that work element by element: those of MLIR's
// arith and math dialects, Triton's own, and the calls of libdevice.

#ifndef CARDLESS_CORE_TRITON_ARITHMETIC_H_
#define CARDLESS_CORE_TRITON_ARITHMETIC_H_

#include <optional>

#include "core/triton/graph.h"
#include "core/triton/module.h"

namespace cardless::triton {

// Returns the result, which has `dtype`, or nothing for an operation of another
// kind. `saturates` says that a cast to an integer clamps instead of wrapping.
std::optional<Tile> LowerElementwise(Graph& graph, const Operation& operation,
                                     const Tiles& inputs, Dtype dtype,
                                     bool saturates);

// Returns the function that `operation` applies to operands of `dtype`, if it
// has code for reductions. Returns null otherwise.
const Function* CombinerOf(const Graph& graph, const Operation& operation,
                           Dtype dtype);

Tile LowerConstant(Graph& graph, const Operation& operation, const Type& type);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_ARITHMETIC_H_
