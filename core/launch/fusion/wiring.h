// Joins formulas into one loop, in which values pass through registers.

#ifndef CARDLESS_CORE_LAUNCH_FUSION_WIRING_H_
#define CARDLESS_CORE_LAUNCH_FUSION_WIRING_H_

#include <cstddef>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/launch/loop.h"
#include "sim/launch.h"

namespace cardless::launch {

// A formula, with a view for each slot of its spec. All views of a chain have
// the same sizes.
struct Member {
  LoopSpec spec;
  sim::Operands views;
};

// Returns the view for a slot whose memory belongs to the kernel that runs the
// loop, and is no operand of a launch: the accumulators of a GEMM or of a
// reduction. A chain has at most one such slot.
inline sim::Operand InternalBuffer() {
  return {.access = sim::Access::kCaptured};
}

inline bool IsInternalBuffer(const sim::Operand& view) {
  return view.element_bytes == 0;
}

struct Wiring {
  Chain chain;
  // The loop's operands. An InternalBuffer() is not listed, and comes before
  // these.
  sim::Operands operands;
  int dropped_writes = 0;
};

// Connects the members into one loop. Returns nullopt if they have too many
// operands, or if running all of them on one element before the next would
// change a result. An output is not stored if `is_dead(member, view)` is true.
std::optional<Wiring> Wire(
    std::span<const Member> members,
    absl::FunctionRef<bool(size_t, const sim::Operand&)> is_dead);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_WIRING_H_
