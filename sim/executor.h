#ifndef CARDLESS_SIM_EXECUTOR_H_
#define CARDLESS_SIM_EXECUTOR_H_

#include <cstdint>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "sim/launch.h"

namespace cardless::sim {

// A smaller allocation leaves no note when it is freed: little could be saved.
inline constexpr int64_t kLeastNotedBytes = 8192;

// For an allocation that was freed, the last launch before that.
using FreeNotes = absl::flat_hash_map<AllocationId, uint64_t>;

// What a stream is known to hold, from the launch whose turn it is.
struct Backlog {
  std::span<Launch> launches;
  const FreeNotes& frees;
};

// How the scheduler runs launches. By default, each by itself.
class Executor {
 public:
  virtual ~Executor() = default;

  // Runs the first launch, which has a kernel. It may do the work of later ones
  // too, and take their kernels away. Never called by two threads at once.
  virtual absl::Status Run(Backlog backlog, ThreadPool& pool) {
    const Launch& launch = backlog.launches.front();
    return launch.kernel->Run(launch, pool);
  }
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_EXECUTOR_H_
