#include "core/tools/trace/tracer.h"

#include "absl/status/status.h"
#include "core/tools/observer.h"
#include "core/tools/trace/roofline.h"

namespace cardless::tools::trace {

absl::Status Tracer::Run(sim::Backlog backlog, sim::ThreadPool& pool) {
  if (!Observers::any_times_launches()) return executor_->Run(backlog, pool);

  const sim::Launch& first = backlog.launches.front();
  Timing timing = {.start = sim::Clock::now()};
  absl::Status status =
      executor_->Run({backlog.launches.first(1), backlog.frees}, pool);
  timing.end = sim::Clock::now();
  if (first.operands.empty() || first.is_staging) return status;

  timing.estimate = Estimate(chip_, first);
  Observers::ForEach([&](Observer& each) { each.OnRun(first, timing); });
  return status;
}

}  // namespace cardless::tools::trace
