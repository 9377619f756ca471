#include "core/trace/tracer.h"

#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "core/trace/roofline.h"

namespace cardless::trace {

void Tracer::Add(Listener& listener) {
  const std::scoped_lock lock(mutex_);
  listeners_.push_back(&listener);
  is_on_ = true;
}

void Tracer::Remove(Listener& listener) {
  const std::scoped_lock lock(mutex_);
  std::erase(listeners_, &listener);
  is_on_ = !listeners_.empty();
}

absl::Status Tracer::Run(sim::Backlog backlog, sim::ThreadPool& pool) {
  if (!is_on()) return executor_->Run(backlog, pool);

  const sim::Launch& first = backlog.launches.front();
  Timing timing = {.start = sim::Clock::now()};
  absl::Status status =
      executor_->Run({backlog.launches.first(1), backlog.frees}, pool);
  timing.end = sim::Clock::now();
  if (first.operands.empty() || first.is_staging) return status;

  timing.estimate = Estimate(chip_, first);
  const std::scoped_lock lock(mutex_);
  for (Listener* listener : listeners_) listener->OnRun(first, timing);
  return status;
}

}  // namespace cardless::trace
