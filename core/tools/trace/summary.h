#ifndef CARDLESS_CORE_TOOLS_TRACE_SUMMARY_H_
#define CARDLESS_CORE_TOOLS_TRACE_SUMMARY_H_

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tools/observer.h"
#include "sim/allocator.h"
#include "sim/launch.h"
#include "sim/mutex.h"
#include "sim/stream.h"

namespace cardless::tools::trace {

// Totals of a whole run, in memory that does not grow with its length.
// Thread-safe.
class Summary : public Observer {
 public:
  struct Cost {
    int64_t count = 0;
    double host_seconds = 0;
    // It sums only the launches that have an estimate.
    double estimated_seconds = 0;
  };
  struct Held {
    int64_t bytes = 0;
    int64_t blocks = 0;
  };
  // The most memory that was in use since the sample before.
  struct Sample {
    double seconds;
    int64_t allocated;
    int64_t reserved;
  };
  struct Memory {
    int64_t peak = 0;
    int64_t peak_reserved = 0;
    sim::Site peak_site = sim::kNoSite;
    // What held the peak, by the line that allocated it.
    std::map<sim::Site, Held> held_at_peak;
    std::vector<Sample> samples;
  };
  struct Totals {
    std::map<std::string_view, Cost> ops;
    std::map<sim::Site, Cost> waits;
    std::map<int, Memory> devices;
  };

  bool times_launches() const override { return true; }
  void OnRun(const sim::Launch& launch, const Timing& timing) override;
  void AfterWait(sim::Clock::duration time) override;
  void OnAllocate(const sim::Block& block, int64_t bytes) override;
  void OnFree(const sim::Block& block) override;

  Totals Read();

 private:
  struct Ledger {
    void KeepPeak(Memory& memory);

    int64_t allocated = 0;
    bool is_at_new_peak = false;
    std::map<sim::Site, Held> held;
    double sample_seconds = 1e-4;
  };

  void Count(const sim::Block& block, sim::Site site, int64_t sign)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const sim::Clock::time_point start_ = sim::Clock::now();
  sim::Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Ledger> ledgers_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<sim::AllocationId, sim::Site> sites_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::tools::trace

#endif  // CARDLESS_CORE_TOOLS_TRACE_SUMMARY_H_
