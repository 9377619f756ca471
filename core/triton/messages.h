// The nodes of tl.device_print and tl.device_assert.

#ifndef CARDLESS_CORE_TRITON_MESSAGES_H_
#define CARDLESS_CORE_TRITON_MESSAGES_H_

#include "core/triton/graph.h"
#include "core/triton/module.h"

namespace cardless::triton {

// Prints a line for each element, in the form that Triton has on a GPU.
void Print(Graph& graph, const Operation& operation, const Tiles& inputs);

// Fails the launch if any element of `condition` is false.
void Assert(Graph& graph, const Operation& operation, const Tile& condition);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_MESSAGES_H_
