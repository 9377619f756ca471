// Fusion in the queue. When a generated pointwise op or product has its turn,
// the ops that use its result join it, as far as they are queued already:
//
//   map, map, ...              one loop
//   map, ..., reduction        the maps run within the fold
//   contraction, map, ...      the maps run on each block of sums
//
// It changes no bit: each value is rounded as if it had been stored, and sums
// keep their order.

#ifndef CARDLESS_CORE_LAUNCH_FUSION_FUSION_H_
#define CARDLESS_CORE_LAUNCH_FUSION_FUSION_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/launch/compiler.h"
#include "sim/executor.h"

namespace cardless::launch {

// With fewer elements, deciding would take longer than the launches.
inline constexpr int64_t kLeastFusedElements = 8192;

struct FusionCounts {
  std::atomic<int64_t> launches = 0;  // That ran as part of an earlier one.
  std::atomic<int64_t> dropped_writes = 0;
};

// Gives the first launch the work of those that can join it, and vacates them.
// If `is_next`, it is about to run; then it may be a product, and small
// launches in between may have to run first. Those are returned, in order.
std::vector<sim::Launch*> Fuse(Compiler& compiler, sim::Backlog backlog,
                               bool is_next, FusionCounts& counts);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_FUSION_H_
