// Scheduler::Drain(), which finishes the queues at the end of a test or a
// process.

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "sim/scheduler.h"

namespace cardless::sim {
namespace {

constexpr std::chrono::milliseconds kDrainInterval(1);

}  // namespace

absl::Status Scheduler::Drain(const DrainOptions& options) {
  std::vector<Goal> goals;
  {
    const Lock lock(mutex_);
    for (Stream* stream : busy_streams_) {
      goals.push_back({stream, options.skips_infallible ? stream->last_fallible_
                                                        : stream->submitted()});
    }
  }
  absl::Status status;
  if (std::ranges::all_of(goals, &Goal::reached)) return status;
  const auto can_advance = [&](Goal goal) { return CanAdvance(goal.stream); };
  const auto is_known_stuck = [](Goal goal) {
    return goal.stream->stuck_at_ == goal.stream->completed() + 1;
  };
  // This thread runs no launch, since at exit its thread-local state is gone.
  hooks_.around([&] {
    Lock lock(mutex_);
    for (Clock::time_point advanced = Clock::now(); status.ok();) {
      std::erase_if(goals, std::mem_fn(&Goal::reached));
      const Clock::time_point now = Clock::now();
      if (now >= options.deadline) break;
      if (std::ranges::any_of(goals, can_advance)) {
        advanced = now;
      } else if (now >= advanced + options.patience ||
                 std::ranges::all_of(goals, is_known_stuck)) {
        for (const Goal& goal : goals)
          goal.stream->stuck_at_ = goal.stream->completed() + 1;
        break;
      }
      if (std::exchange(worker_asleep_, false)) worker_wake_.notify_one();
      lock.unlock();
      std::this_thread::sleep_for(kDrainInterval);
      status = hooks_.poll();
      lock.lock();
    }
    if (!options.abandons) return;
    for (const Goal& goal : goals) goal.stream->abandoned_ = goal.sequence;
  });
  return status;
}

// Unlike RunnableFor(), it may be called while a turn is taken.
bool Scheduler::CanAdvance(const Stream* stream) const {
  while (stream != nullptr) {
    if (turn_taken_ && stream == turn_stream_) return true;
    const Launch* head = Head(*stream);
    if (head == nullptr) return false;
    if (!IsParked(*head)) return true;
    stream = head->awaits->source_;
  }
  return false;
}

}  // namespace cardless::sim
