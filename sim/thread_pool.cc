#include "sim/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#include "absl/container/fixed_array.h"

namespace cardless::sim {
namespace {

// Helpers spin this long to bridge the gap between two launches, since a
// wake-up costs about 10 us.
constexpr std::chrono::microseconds kSpinTime(200);

// A host that submits nothing for this long is taken to be idle.
constexpr std::chrono::microseconds kHostPause(500);

thread_local bool in_task = false;

}  // namespace

// Each thread has a stretch of the tasks, the same in every job, so that it
// tends to find in its own cache what the last launch wrote. Once it is
// through, it steals from the far end of the others' stretches.
struct ThreadPool::Job {
  Job(absl::FunctionRef<void(int64_t)> task, int64_t count, int threads)
      : task(task), stretches(threads) {
    for (int i = 0; i < threads; ++i) {
      stretches[i].front = count * i / threads;
      stretches[i].back = count * (i + 1) / threads;
      stretches[i].left.store(stretches[i].back - stretches[i].front,
                              std::memory_order_relaxed);
    }
  }

  int threads() const { return static_cast<int>(stretches.size()); }

  void Drain(int thread) {
    in_task = true;
    for (int i = 0; i < threads(); ++i) {
      Stretch& stretch = stretches[(thread + i) % threads()];
      try {
        while (stretch.left-- > 0)
          task(i == 0 ? stretch.front++ : --stretch.back);
      } catch (const std::bad_alloc&) {
        lacked_memory = true;
      }
    }
    in_task = false;
  }

  struct alignas(64) Stretch {
    std::atomic<int64_t> left;
    int64_t front;  // Only its own thread moves this.
    std::atomic<int64_t> back;
  };

  absl::FunctionRef<void(int64_t)> task;
  std::atomic<bool> lacked_memory = false;
  absl::FixedArray<Stretch, 8> stretches;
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
  try {
    for (int i = static_cast<int>(helpers_.size()); i < helpers; ++i) {
      helpers_.emplace_back(&ThreadPool::Help, this, i, epoch_.load());
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // At the host's limit of threads, the others take the missing ones' tasks.
  }
  avoidance_.KeepOffThisCore(helpers_);

  Job job(task, count, helpers + 1);
  job_ = &job;
  Announce();
  job.Drain(0);
  // A helper that is still waking finds no job, and is not waited for.
  job_ = nullptr;
  while (inside_job_ > 0) std::this_thread::yield();
  if (job.lacked_memory) throw std::bad_alloc();
}

void ThreadPool::Announce() {
  ++epoch_;
  if (sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }
}

void ThreadPool::Help(int helper, uint64_t seen_epoch) {
  const bool gives_way = helper + 2 >= AllowedCores();
  bool wanted = true;
  while (!stopping_) {
    AwaitEpochAfter(seen_epoch, /*spin=*/wanted, gives_way);
    if (gives_way) GiveWayToHost();
    seen_epoch = epoch_;
    ++inside_job_;
    if (Job* job = job_) {
      wanted = helper + 1 < job->threads();
      if (wanted) job->Drain(helper + 1);
    }
    --inside_job_;
  }
}

void ThreadPool::NoteHostWaits() {
  const std::scoped_lock lock(mutex_);
  host_calls_seen_ = host_calls_.load();
  host_waits_.notify_all();
}

void ThreadPool::GiveWayToHost() {
  if (!HostIsBusy()) return;
  std::unique_lock lock(mutex_);
  while (HostIsBusy() && !stopping_) {
    host_calls_seen_ = host_calls_.load();
    if (host_waits_.wait_for(lock, kHostPause) == std::cv_status::no_timeout)
      break;
  }
}

void ThreadPool::AwaitEpochAfter(uint64_t seen_epoch, bool spin,
                                 bool gives_way) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (spin && !(gives_way && HostIsBusy()) &&
         std::chrono::steady_clock::now() < deadline) {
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
