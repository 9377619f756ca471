#ifndef CARDLESS_CORE_TRACE_TRACER_H_
#define CARDLESS_CORE_TRACE_TRACER_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "sim/chip.h"
#include "sim/executor.h"
#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::trace {

// When the host ran a launch, and how long the card might have taken.
struct Timing {
  sim::Clock::time_point start;
  sim::Clock::time_point end;
  std::optional<double> estimate;
};

class Listener {
 public:
  virtual ~Listener() = default;

  virtual void OnRun(const sim::Launch& launch, const Timing& timing) = 0;
};

// Stands before an executor. While anyone listens it times each launch, and so
// lets none be fused with another.
class Tracer : public sim::Executor {
 public:
  Tracer(const sim::Chip& chip, std::shared_ptr<sim::Executor> executor)
      : chip_(chip), executor_(std::move(executor)) {}

  void Add(Listener& listener);
  void Remove(Listener& listener);
  bool is_on() const { return is_on_.load(std::memory_order_relaxed); }

  absl::Status Run(sim::Backlog backlog, sim::ThreadPool& pool) override;

 private:
  const sim::Chip& chip_;
  const std::shared_ptr<sim::Executor> executor_;
  std::atomic<bool> is_on_ = false;
  std::mutex mutex_;
  std::vector<Listener*> listeners_;
};

}  // namespace cardless::trace

#endif  // CARDLESS_CORE_TRACE_TRACER_H_
