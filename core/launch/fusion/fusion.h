// Fusion of queued launches. When a map (a pointwise operator) or
// GEMM is about to run, the queued launches that use its result join it:
//
//   map, map, ...          become one loop;
//   map, ..., reduction    the maps run within the reduction's step;
//   GEMM, map, ...         the maps run on each block of accumulators.
//
// Fusion changes no bit: each value is rounded as if it had been stored, and
// sums keep their order.

#ifndef CARDLESS_CORE_LAUNCH_FUSION_FUSION_H_
#define CARDLESS_CORE_LAUNCH_FUSION_FUSION_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/launch/compiler.h"
#include "sim/executor.h"

namespace cardless::launch {

// With fewer elements, deciding what to fuse would take longer than the
// launches.
inline constexpr int64_t kLeastFusedElements = 8192;

struct Compilers {
  Compiler& jit;
  Compiler& precompiled;
};

struct FusionCounts {
  // The launches that ran as part of an earlier one.
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> dropped_writes = 0;
};

// Moves into the first launch the work of the later ones that can join it, and
// leaves those empty. `is_next` says that the first launch is about to run.
// Only then may it be a GEMM, and only then may small launches in between be
// moved ahead of it. Those are returned in order, and the caller has to run
// them first.
std::vector<sim::Launch*> Fuse(Compilers compilers, sim::Backlog backlog,
                               bool is_next, FusionCounts& counts);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_FUSION_H_
