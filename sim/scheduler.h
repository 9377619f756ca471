#ifndef CARDLESS_SIM_SCHEDULER_H_
#define CARDLESS_SIM_SCHEDULER_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sim/affinity.h"
#include "sim/executor.h"
#include "sim/late_errors.h"
#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::sim {

// How the embedding program behaves while one of its threads waits.
struct WaitHooks {
  // Runs `wait` without the locks that other threads need, such as the GIL.
  void (*around)(absl::FunctionRef<void()> wait) =
      [](absl::FunctionRef<void()> wait) { wait(); };
  // This is called now and then. An error, such as for Ctrl-C, ends the wait.
  absl::Status (*poll)() = [] { return absl::OkStatus(); };
  // Whether this thread's waits return the errors of that owner's launches.
  bool (*receives)(Owner) = [](Owner owner) { return owner != kNoOwner; };
  // This is given the text of the errors that no wait has returned, whenever
  // that changes.
  void (*on_errors)(std::string_view) = [](std::string_view) {};
};

// How far Scheduler::Drain() goes.
struct DrainOptions {
  // Leaves out a stream's last launches, if none of them can fail on a value.
  bool skips_infallible = false;
  Clock::time_point deadline = Clock::time_point::max();
  // How long the drain waits while all that is left is parked. It does not wait
  // a second time for a stream that has not moved since.
  Clock::duration patience = {};
  // The errors of the launches that the drain leaves behind will have kNoOwner.
  bool abandons = false;
};

// Runs the streams of every device, asynchronously to the host.
//
// One launch runs at a time, on as many threads as it asks for, and streams
// take turns. So the thread count bounds the whole machine, and a parked stream
// holds no thread. The turn goes to a background worker, or to a thread that
// is waiting anyway, which saves two wake-ups. Thread-safe.
class Scheduler {
 public:
  static constexpr uint64_t kQueueCapacity = 4096;

  explicit Scheduler(WaitHooks hooks = {}, std::shared_ptr<Executor> executor =
                                               std::make_shared<Executor>());
  // Drops the work that has not started.
  ~Scheduler();

  Stream& NewStream(int device);

  // The observer sees each launch as it is queued, under the lock. Set it
  // before the first launch.
  using Observer = std::function<void(const Stream&, Launch&)>;
  void SetObserver(Observer observer) { observer_ = std::move(observer); }

  // Queues `launch`, and then waits while the stream is over capacity, in
  // launches or in the host memory that they keep.
  absl::Status Submit(Stream& stream, Launch&& launch);

  // Gives a signal that fires once all that `stream` holds now has run.
  std::shared_ptr<Signal> Record(Stream& stream);
  // Later work on `stream` starts only after `signal` has fired.
  void Await(Stream& stream, std::shared_ptr<Signal> signal);
  // Fires a signal that no stream recorded.
  void Fire(Signal& signal);
  // Notes that no launch that is submitted from now on touches `allocation`.
  void NoteFree(Stream& stream, AllocationId allocation);
  // Holds `resource` until all that any stream holds now has run.
  void KeepUntilDrained(const std::shared_ptr<const void>& resource);

  // Each waits, and then returns and clears the first error on that device that
  // this thread receives. Whoever waits for a signal also receives the error of
  // the launch that fired it. The signal has to come from a stream.
  absl::Status Synchronize(Stream& stream);
  absl::Status Synchronize(const Signal& signal);
  absl::Status SynchronizeDevice(int device);

  // Runs `launch` after all that `stream` holds, and waits for it. It may point
  // into the caller's memory: it never runs after this returns.
  absl::Status RunNow(Stream& stream, Launch&& launch);

  // Lets the worker run what every stream holds now, and takes no error. Fails
  // only if the `poll` hook does.
  absl::Status Drain(const DrainOptions& options);
  LateErrors& errors() { return errors_; }

  // Whether no stream holds anything.
  bool IsIdle();
  // Gives how long the device's launches have run in all.
  Clock::duration BusyTime(int device);

  // Shows the launches of `stream` that have not started, in order.
  void Inspect(Stream& stream, absl::FunctionRef<void(const Launch&)> visit);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Goal {
    bool reached() const { return stream->completed() >= sequence; }

    Stream* stream;
    uint64_t sequence;
  };

  uint64_t Append(Stream& stream, Launch&& launch);
  absl::Status WaitFor(Goal goal, bool interruptible = true);
  bool Pursue(Lock& lock, Goal goal, Clock::time_point deadline);
  absl::Status TakeError(int device, const Signal* awaited = nullptr);
  bool CanAdvance(const Stream* stream) const;

  static bool IsParked(const Launch& launch) {
    return launch.awaits != nullptr && !launch.awaits->fired();
  }
  static const Launch* Head(const Stream& stream);
  static bool WantsPending(const Stream& stream);
  static Stream* RunnableFor(Stream* stream);
  Stream* NextRunnable();
  void TakeTurn(Lock& lock, Stream& stream,
                absl::FunctionRef<bool(const Launch&)> goes_on);
  absl::Status Execute(Backlog backlog);

  void Work();
  void AwaitWork(Lock& lock);

  const WaitHooks hooks_;
  const std::shared_ptr<Executor> executor_;
  const std::unique_ptr<ThreadPool> pool_;
  Observer observer_;

  // It guards the members from here to the condition variables, and each
  // stream's `pending_` and its other fields that the host writes. A stream's
  // `batch_`, `batch_frees_` and `next_in_batch_` belong to the thread that has
  // the turn on it, which works on them without the lock; others may read them,
  // under the lock, only while no turn is taken on that stream. No kernel runs
  // under the lock.
  std::mutex mutex_;
  std::deque<Stream> streams_;
  // They are in the order of their next turns.
  std::vector<Stream*> busy_streams_;
  std::vector<const Goal*> goals_;  // Of the threads that are waiting.
  LateErrors errors_{hooks_.on_errors};
  absl::flat_hash_map<int, Clock::duration> busy_times_;
  uint64_t submissions_ = 0;
  bool turn_taken_ = false;
  // It is valid only while the turn is taken.
  const Stream* turn_stream_ = nullptr;
  bool worker_asleep_ = false;
  bool stopping_ = false;
  std::condition_variable worker_wake_;
  std::condition_variable waiter_wake_;

  // Ends the worker's turn after its current launch.
  alignas(64) std::atomic<bool> turn_wanted_ = false;

  std::thread worker_;
  CoreAvoidance avoidance_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_SCHEDULER_H_
