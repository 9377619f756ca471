#ifndef CARDLESS_SIM_EXECUTOR_H_
#define CARDLESS_SIM_EXECUTOR_H_

#include <cstdint>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "sim/launch.h"

namespace cardless::sim {

// Freeing a smaller allocation is not noted in the stream, since fusion could
// save little by it.
inline constexpr int64_t kLeastNotedBytes = 8192;

// For each allocation that was freed, the sequence number of the last launch
// before the free.
using FreeNotes = absl::flat_hash_map<AllocationId, uint64_t>;

// The known rest of a stream's queue, starting with the launch whose turn it
// is.
struct Backlog {
  std::span<Launch> launches;
  const FreeNotes& frees;
};

// Runs launches for the scheduler. This default runs each launch by itself.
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
