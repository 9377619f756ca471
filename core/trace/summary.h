#ifndef CARDLESS_CORE_TRACE_SUMMARY_H_
#define CARDLESS_CORE_TRACE_SUMMARY_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/trace/tracer.h"
#include "sim/allocator.h"
#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::trace {

// Totals of a whole run, in memory that does not grow with its length.
// Thread-safe.
class Summary : public Listener {
 public:
  struct Cost {
    int64_t count = 0;
    double host_seconds = 0;
    double estimated_seconds = 0;  // Of those that have an estimate.
  };
  struct Held {
    int64_t bytes = 0;
    int64_t blocks = 0;
  };
  // The most there was since the sample before.
  struct Sample {
    double seconds;
    int64_t allocated;
    int64_t reserved;
  };
  struct Memory {
    int64_t peak = 0;
    int64_t peak_reserved = 0;
    sim::Site peak_site = sim::kNoSite;
    std::map<sim::Site, Held> held_at_peak;  // By where it was allocated.
    std::vector<Sample> samples;
  };
  struct Totals {
    std::map<std::string_view, Cost> ops;
    std::map<sim::Site, Cost> waits;
    std::map<int, Memory> devices;
  };

  void OnRun(const sim::Launch& launch, const Timing& timing) override;
  void OnWait(sim::Site site, sim::Clock::duration time);
  void OnAllocate(const sim::Block& block, sim::Site site);
  void OnFree(const sim::Block& block);

  Totals Read();

 private:
  struct Ledger {
    void KeepPeak(Memory& memory);

    int64_t allocated = 0;
    bool is_at_new_peak = false;
    std::map<sim::Site, Held> held;
    double sample_seconds = 1e-4;
  };

  void Count(const sim::Block& block, sim::Site site, int64_t sign);

  const sim::Clock::time_point start_ = sim::Clock::now();
  std::mutex mutex_;
  Totals totals_;
  std::map<int, Ledger> ledgers_;
  absl::flat_hash_map<sim::AllocationId, sim::Site> sites_;
};

}  // namespace cardless::trace

#endif  // CARDLESS_CORE_TRACE_SUMMARY_H_
