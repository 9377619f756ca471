// Turns a graph into steps. It drops the nodes that nothing needs, joins runs
// of elementwise nodes for the JIT, and gives each result a place in the frame.

#ifndef CARDLESS_CORE_TRITON_SCHEDULE_H_
#define CARDLESS_CORE_TRITON_SCHEDULE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/launch/compiler.h"
#include "core/triton/frame.h"
#include "core/triton/graph.h"

namespace cardless::triton {

struct Schedule {
  // A thread runs the prologue once, and then the body for each program.
  std::vector<Step> prologue;
  std::vector<Step> body;
  const Functions* functions = nullptr;
  int64_t memory_bytes = 0;
  // About how many elements one program computes.
  int64_t cost = 0;
};

// The graph's outermost scope is the prologue, and has to end with the one
// scope that is the body. Throws a Refusal.
Schedule MakeSchedule(const Graph& graph, launch::Compiler& compiler,
                      std::string_view op);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_SCHEDULE_H_
