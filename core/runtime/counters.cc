#include "core/runtime/counters.h"

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "core/launch/compiler.h"
#include "core/runtime/runtime.h"
#include "sim/mutex.h"

namespace cardless::runtime {
namespace {

thread_local CountedCall* innermost_call = nullptr;

struct Counters {
  sim::Mutex mutex;
  absl::node_hash_map<std::string, OpCounters> ops ABSL_GUARDED_BY(mutex);
  std::atomic<int64_t> syncs = 0;
  int64_t compiles_at_reset ABSL_GUARDED_BY(mutex) = 0;
};

Counters& AllCounters() {
  static absl::NoDestructor<Counters> counters;
  return *counters;
}

int64_t Compiles() {
  Runtime* runtime = Runtime::IfStarted();
  return runtime == nullptr
             ? 0
             : runtime->compiler(launch::CompileMode::kJit).compiles();
}

}  // namespace

OpCounters& CountersOf(std::string_view op) {
  Counters& all = AllCounters();
  const sim::MutexLock lock(all.mutex);
  return all.ops[op];
}

CountedCall::CountedCall(OpCounters& counters)
    : counters_(counters), outer_(std::exchange(innermost_call, this)) {}

CountedCall::~CountedCall() { innermost_call = outer_; }

void CountedCall::Finish() const {
  if (!ran_) return;
  if (outer_ != nullptr) return outer_->Ran(ran_generated_code_);
  ++(ran_generated_code_ ? counters_.jit : counters_.precompiled);
}

void CountSync() { ++AllCounters().syncs; }

Stats ReadStats() {
  Counters& all = AllCounters();
  const sim::MutexLock lock(all.mutex);
  Stats stats = {.jit_compiles = Compiles() - all.compiles_at_reset,
                 .syncs = all.syncs};
  for (const auto& [op, calls] : all.ops) {
    if (calls.jit > 0) stats.jit[op] = calls.jit;
    if (calls.precompiled > 0) stats.precompiled[op] = calls.precompiled;
    if (calls.fallback > 0) stats.fallback[op] = calls.fallback;
  }
  return stats;
}

void ResetStats() {
  Counters& all = AllCounters();
  const sim::MutexLock lock(all.mutex);
  for (auto& [op, calls] : all.ops) {
    calls.jit = calls.precompiled = calls.fallback = 0;
  }
  all.syncs = 0;
  all.compiles_at_reset = Compiles();
}

}  // namespace cardless::runtime
