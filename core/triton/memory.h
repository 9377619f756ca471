// The loads, stores and atomics of a kernel.
//
// An access goes row by row. The parts of its addresses and of its mask that
// are the same along a row are kept apart from those that vary, and the latter
// are analysed at run time. A row that is evenly spaced under a solid mask then
// costs one check of its bounds and one copy.

#ifndef CARDLESS_CORE_TRITON_MEMORY_H_
#define CARDLESS_CORE_TRITON_MEMORY_H_

#include <cstdint>
#include <vector>

#include "core/triton/graph.h"
#include "core/triton/origins.h"

namespace cardless::triton {

struct Part {
  Tile tile;
  int64_t scale = 1;
};

// A value, kept as parts of one shape that have not been combined yet. Bools
// are combined by "and". Other parts are added, each times its scale, into a
// tile of addresses. Most values have only one part.
using Parts = std::vector<Part>;

Tile Whole(Graph& graph, Parts parts);

// The elements that an access touches.
struct Target {
  Parts addresses;
  Parts mask;  // It is empty if there is no mask.
  Origins origins;
};

// The masked elements come from `other`, which also gives the dtype.
Tile Load(Graph& graph, const Target& target, const Tile& other,
          bool is_volatile);

void Store(Graph& graph, const Target& target, const Tile& values);

// The first ten are Triton's numbers for tt.atomic_rmw.
enum class AtomicOp : uint8_t {
  kAnd = 1,
  kOr,
  kXor,
  kAdd,
  kFloatAdd,
  kMax,
  kMin,
  kUnsignedMax,
  kUnsignedMin,
  kExchange,
  kCompareAndSwap,
};

// Returns the old values. Only a compare-and-swap uses `expected`.
Tile Atomic(Graph& graph, const Target& target, AtomicOp op, const Tile& values,
            const Tile& expected);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_MEMORY_H_
