#ifndef CARDLESS_CORE_TOOLS_DRY_RUN_DRY_RUN_H_
#define CARDLESS_CORE_TOOLS_DRY_RUN_DRY_RUN_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "core/tools/observer.h"
#include "sim/launch.h"
#include "sim/mutex.h"

namespace cardless::tools {

// Decides which launches a dry run computes: those whose tensors are all small
// and whose inputs were all computed. What the others would write to a small
// tensor, or to the host, is zero. No page of a large one is touched.
// Thread-safe.
class DryRun : public Observer {
 public:
  explicit DryRun(int64_t small_bytes) : small_bytes_(small_bytes) {}

  int64_t small_bytes() const { return small_bytes_; }

  bool IsComputed(sim::AllocationId allocation);

  void OnLaunch(sim::Launch& launch) override;
  void OnAllocate(const sim::Block& block, int64_t bytes) override;
  void OnFree(const sim::Block& block) override;

 private:
  struct State {
    int64_t bytes = 0;
    bool is_computed = true;
  };

  // Replaces the kernel of a launch that is not to be computed, or has none.
  // Returns whether a placeholder will be taken for a value.
  bool Screen(sim::Launch& launch);
  State StateOf(const sim::Operand& operand) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t small_bytes_;
  sim::Mutex mutex_;
  absl::flat_hash_map<sim::AllocationId, State> states_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::tools

#endif  // CARDLESS_CORE_TOOLS_DRY_RUN_DRY_RUN_H_
