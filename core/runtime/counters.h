// What cardless.stats() reports.

#ifndef CARDLESS_CORE_RUNTIME_COUNTERS_H_
#define CARDLESS_CORE_RUNTIME_COUNTERS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cardless::runtime {

// The calls of one op, by the code that ran.
struct OpCounters {
  std::atomic<int64_t> jit = 0;
  std::atomic<int64_t> precompiled = 0;
  std::atomic<int64_t> fallback = 0;
};

// For a name such as "aten::mm". The reference stays valid.
OpCounters& CountersOf(std::string_view op);

// The host has waited for a device.
void CountSync();

struct Stats {
  std::map<std::string, int64_t> jit;
  std::map<std::string, int64_t> precompiled;
  std::map<std::string, int64_t> fallback;
  int64_t jit_compiles = 0;
  int64_t syncs = 0;
};

Stats ReadStats();
void ResetStats();

}  // namespace cardless::runtime

#endif  // CARDLESS_CORE_RUNTIME_COUNTERS_H_
