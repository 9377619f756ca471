#ifndef CARDLESS_CORE_TRACE_DRY_RUN_H_
#define CARDLESS_CORE_TRACE_DRY_RUN_H_

#include <cstdint>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "sim/launch.h"

namespace cardless::trace {

// Decides which launches a dry run computes: those whose tensors are all small
// and whose inputs were all computed. What the others would write to a small
// tensor, or to the host, is zero. No page of a large one is touched.
// Thread-safe.
class DryRun {
 public:
  explicit DryRun(int64_t small_bytes) : small_bytes_(small_bytes) {}

  int64_t small_bytes() const { return small_bytes_; }

  void OnAllocate(sim::AllocationId allocation, int64_t bytes);
  void OnFree(sim::AllocationId allocation);
  bool IsComputed(sim::AllocationId allocation);

  // Replaces the kernel of a launch that is not to be computed, or has none.
  // Returns whether a placeholder will be taken for a value.
  bool Screen(sim::Launch& launch);

 private:
  struct State {
    int64_t bytes = 0;
    bool is_computed = true;
  };

  State StateOf(const sim::Operand& operand) const;

  const int64_t small_bytes_;
  std::mutex mutex_;
  absl::flat_hash_map<sim::AllocationId, State> states_;
};

}  // namespace cardless::trace

#endif  // CARDLESS_CORE_TRACE_DRY_RUN_H_
