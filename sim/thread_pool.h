#ifndef CARDLESS_SIM_THREAD_POOL_H_
#define CARDLESS_SIM_THREAD_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sim/affinity.h"

namespace cardless::sim {

// The threads that help with the one launch that is running. They start when
// first needed, and sleep soon after their last task.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Runs task(0) to task(count - 1) on at most `threads` threads, the caller
  // among them. Called from within a task, it uses that task's thread alone.
  // A task may throw std::bad_alloc, and then this does.
  void ParallelFor(int threads, int64_t count,
                   absl::FunctionRef<void(int64_t)> task);

  // Where the threads would take every core, the last helper leaves its core to
  // a host that is busy submitting, since everything else waits for the host.
  void NoteHostIsBusy() {
    host_calls_.store(host_calls_.load(std::memory_order_relaxed) + 1,
                      std::memory_order_relaxed);
  }
  void NoteHostWaits();
  // While a waiting host runs the launches itself, the helpers keep to the
  // other cores. So they are not in its way when it submits again, and go on
  // spinning.
  void SetHostLeads(bool leads) {
    host_leads_.store(leads, std::memory_order_relaxed);
  }

 private:
  struct Job;

  bool HostIsBusy() const {
    return !host_leads_ && host_calls_ != host_calls_seen_;
  }
  void GiveWayToHost();

  void Help(int helper, uint64_t seen_epoch);
  void AwaitEpochAfter(uint64_t seen_epoch, bool spin, bool gives_way);
  void Announce();

  std::atomic<uint64_t> epoch_ = 0;  // Advances with each job, and at the end.
  std::atomic<Job*> job_ = nullptr;
  std::atomic<int> inside_job_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> host_leads_ = false;
  alignas(64) std::atomic<uint64_t> host_calls_ = 0;
  std::atomic<uint64_t> host_calls_seen_ = 0;
  // It only orders the two condition variables with the atomics above. The
  // other members belong to the thread that calls ParallelFor().
  alignas(64) std::mutex mutex_;
  std::condition_variable host_waits_;
  std::condition_variable wake_;
  std::vector<std::thread> helpers_;
  CoreAvoidance avoidance_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_THREAD_POOL_H_
