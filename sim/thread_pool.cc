#include "sim/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

namespace cardless::sim {
namespace {

// Bridges the gap between two launches, since a wake-up costs about 10 us.
constexpr std::chrono::microseconds kSpinTime(200);

thread_local bool in_task = false;

}  // namespace

struct ThreadPool::Job {
  void Drain() {
    in_task = true;
    for (int64_t i = next++; i < count; i = next++) task(i);
    in_task = false;
  }

  absl::FunctionRef<void(int64_t)> task;
  int64_t count;
  int helpers;
  std::atomic<int64_t> next = 0;
};

ThreadPool::~ThreadPool() {
  stopping_ = true;
  Announce();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::ParallelFor(int threads, int64_t count,
                             absl::FunctionRef<void(int64_t)> task) {
  const int helpers = static_cast<int>(std::min<int64_t>(threads, count)) - 1;
  if (helpers <= 0 || in_task) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  for (int i = static_cast<int>(helpers_.size()); i < helpers; ++i) {
    helpers_.emplace_back(&ThreadPool::Help, this, i, epoch_.load());
  }
  avoidance_.KeepOffThisCore(helpers_);

  Job job{task, count, helpers};
  job_ = &job;
  Announce();
  job.Drain();
  // A helper that is still waking finds no job, and is not waited for.
  job_ = nullptr;
  while (inside_job_ > 0) std::this_thread::yield();
}

void ThreadPool::Announce() {
  ++epoch_;
  if (sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }
}

void ThreadPool::Help(int helper, uint64_t seen_epoch) {
  bool wanted = true;
  while (!stopping_) {
    AwaitEpochAfter(seen_epoch, /*spin=*/wanted);
    seen_epoch = epoch_;
    ++inside_job_;
    if (Job* job = job_) {
      wanted = helper < job->helpers;
      if (wanted) job->Drain();
    }
    --inside_job_;
  }
}

void ThreadPool::AwaitEpochAfter(uint64_t seen_epoch, bool spin) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (spin && std::chrono::steady_clock::now() < deadline) {
    if (epoch_ != seen_epoch) return;
    // The host thread, or another process, may want this core.
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, [&] { return epoch_ != seen_epoch; });
  --sleepers_;
}

}  // namespace cardless::sim
