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

// `op` is a name such as "aten::mm". The reference stays valid.
OpCounters& CountersOf(std::string_view op);

// Counts one call of an op. The calls that its thread makes meanwhile are part
// of it.
class CountedCall {
 public:
  explicit CountedCall(OpCounters& counters);
  CountedCall(const CountedCall&) = delete;
  CountedCall& operator=(const CountedCall&) = delete;
  ~CountedCall();

  // Notes that a plugin has served the call, or part of it.
  void Ran(bool generated_code) {
    ran_ = true;
    ran_generated_code_ |= generated_code;
  }
  // Counts the call. One that fails is not finished, and so is not counted.
  void Finish() const;

 private:
  OpCounters& counters_;
  CountedCall* outer_;
  bool ran_ = false;
  bool ran_generated_code_ = false;
};

// Notes that the host has waited for a device.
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
