#include "sim/scheduler.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sim/bytes.h"
#include "sim/host_cpu.h"
#include "sim/host_memory.h"
#include "sim/thread_pool.h"

namespace cardless::sim {
namespace {

// The worker starts once the host has been quiet this long, or a queue is long,
// or launches have waited for a few such periods. Batches give the worker
// launches to fuse, and keep the two threads off each other's cache lines.
constexpr std::chrono::microseconds kQuietTime(100);
constexpr int kBusyPeriodsBeforeStart = 2;
constexpr uint64_t kLongQueue = 256;
// After this many quiet periods with nothing to run, the worker sleeps until it
// is woken.
constexpr int kQuietPeriodsBeforeSleep = 20;

// A stream's launches keep about twice this much host memory alive, at most.
constexpr double kKeptBytesPerLap = 64 * kMiB;
constexpr int kLaunchesPerTurn = 64;
constexpr std::chrono::milliseconds kPollInterval(50);
// A thread that waits for the worker spins this long first, since waking it
// from sleep would take longer than most short queues do.
constexpr std::chrono::microseconds kWaiterSpinTime(50);

// Whether a bad value can make the launch fail or give a finding. That is so
// for a plugin's own loops, for work with other effects than its writes, and
// for a copy to the host, which the observer may check.
bool MayFail(const Launch& launch, bool is_observed) {
  const auto writes_host = [](const Operand& operand) {
    return operand.allocation == kHostMemory &&
           operand.access == Access::kWrite;
  };
  return launch.kernel != nullptr &&
         (launch.kernel->follows_indices() || !launch.kernel->is_repeatable() ||
          launch.fires != nullptr ||
          (is_observed && std::ranges::any_of(launch.operands, writes_host)));
}

double ElementsTouched(const Launch& launch) {
  double touched = 0;
  for (const Operand& operand : launch.operands) {
    double elements = 1;
    for (const int64_t size : operand.sizes) {
      elements *= static_cast<double>(size);
    }
    touched += elements;
  }
  return touched;
}

// A waiting thread leaves long launches to the worker, so that it can notice
// Ctrl-C.
bool IsLong(const Launch& launch) {
  constexpr double kFlopsPerElement = 1024;
  return ElementsTouched(launch) + launch.matrix_flops / kFlopsPerElement >
         1 << 24;
}

// Whether the launch is large enough that fusing it with later ones would pay.
bool IsSizable(const Launch& launch) {
  return ElementsTouched(launch) > 1 << 16;
}

// The worker's core last held the queue's memory. Fetching a slot from there is
// slow, so it is prefetched one launch ahead.
void PrefetchNextSlot(const std::vector<Launch>& queue) {
  if (queue.size() < queue.capacity())
    PrefetchForWrite(std::to_address(queue.end()), sizeof(Launch));
}

}  // namespace

Scheduler::Scheduler(WaitHooks hooks, std::shared_ptr<Executor> executor)
    : hooks_(hooks),
      executor_(std::move(executor)),
      pool_(std::make_unique<ThreadPool>()),
      worker_(&Scheduler::Work, this) {}

Scheduler::~Scheduler() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
    turn_wanted_ = true;
  }
  worker_wake_.notify_one();
  worker_.join();
}

Stream& Scheduler::NewStream(int device) {
  const Lock lock(mutex_);
  const auto siblings = std::ranges::count(streams_, device, &Stream::device);
  return streams_.emplace_back(device, static_cast<int>(siblings));
}

uint64_t Scheduler::Append(Stream& stream, Launch&& launch) {
  const uint64_t sequence = stream.submitted_ + 1;
  launch.device = stream.device();
  launch.stream = stream.id();
  launch.sequence = sequence;
  if (launch.fires != nullptr) {
    launch.fires->source_ = &stream;
    launch.fires->sequence_ = sequence;
  }
  if (MayFail(launch, /*is_observed=*/observer_ != nullptr))
    stream.last_fallible_ = sequence;
  if (observer_) observer_(stream, launch);
  if (stream.pending_.empty()) {
    if (std::ranges::count(busy_streams_, &stream) == 0)
      busy_streams_.push_back(&stream);
    avoidance_.KeepOffThisCore({&worker_, 1});
  }
  stream.pending_.push_back(std::move(launch));
  PrefetchNextSlot(stream.pending_);
  stream.submitted_.store(sequence, std::memory_order_release);
  ++submissions_;
  pool_->NoteHostIsBusy();
  if (std::exchange(worker_asleep_, false)) worker_wake_.notify_one();
  return sequence;
}

absl::Status Scheduler::Submit(Stream& stream, Launch&& launch) {
  const double kept =
      launch.keepalive == nullptr || launch.operands.empty()
          ? 0
          : ElementsTouched(launch) / 2 * launch.operands.back().element_bytes;
  Lock lock(mutex_);
  const uint64_t sequence = Append(stream, std::move(launch));
  Goal room = {&stream, 0};
  // The check is rare, since reading the count that the worker keeps writing
  // costs a cache miss.
  if (sequence >= stream.next_check_) {
    stream.next_check_ = sequence + kLongQueue;
    if (sequence >= stream.completed() + kQueueCapacity)
      room.sequence = sequence - kQueueCapacity / 2;
  }
  stream.kept_in_lap_ += kept;
  if (stream.kept_in_lap_ >= kKeptBytesPerLap) {
    stream.kept_in_lap_ = 0;
    room.sequence =
        std::max(room.sequence, std::exchange(stream.lap_start_, sequence));
  }
  lock.unlock();
  return room.sequence == 0 ? absl::OkStatus() : WaitFor(room);
}

std::shared_ptr<Signal> Scheduler::Record(Stream& stream) {
  auto signal = std::make_shared<Signal>();
  const Lock lock(mutex_);
  Append(stream, {.op = "record", .fires = signal});
  return signal;
}

void Scheduler::Await(Stream& stream, std::shared_ptr<Signal> signal) {
  const Lock lock(mutex_);
  Append(stream, {.op = "wait", .awaits = std::move(signal)});
}

void Scheduler::Fire(Signal& signal) {
  const Lock lock(mutex_);
  signal.time_ = Clock::now();
  signal.fired_ = true;
  worker_asleep_ = false;
  worker_wake_.notify_one();
  waiter_wake_.notify_all();
}

void Scheduler::NoteFree(Stream& stream, AllocationId allocation) {
  const Lock lock(mutex_);
  if (stream.idle()) return;
  stream.pending_frees_.emplace(allocation, stream.submitted());
}

void Scheduler::KeepUntilDrained(const std::shared_ptr<const void>& resource) {
  const Lock lock(mutex_);
  for (Stream& stream : streams_) {
    if (!stream.idle())
      Append(stream, {.op = "release", .keepalive = resource});
  }
}

absl::Status Scheduler::Synchronize(Stream& stream) {
  ABSL_RETURN_IF_ERROR(WaitFor({&stream, stream.submitted()}));
  return TakeError(stream.device());
}

absl::Status Scheduler::Synchronize(const Signal& signal) {
  ABSL_RETURN_IF_ERROR(WaitFor({signal.source_, signal.sequence_}));
  return TakeError(signal.source_->device(), &signal);
}

absl::Status Scheduler::SynchronizeDevice(int device) {
  std::vector<Goal> goals;
  {
    const Lock lock(mutex_);
    for (Stream* stream : busy_streams_) {
      if (stream->device() != device) continue;
      goals.push_back({stream, stream->submitted()});
    }
  }
  for (const Goal& goal : goals) ABSL_RETURN_IF_ERROR(WaitFor(goal));
  return TakeError(device);
}

absl::Status Scheduler::RunNow(Stream& stream, Launch&& launch) {
  ABSL_RETURN_IF_ERROR(Synchronize(stream));
  Lock lock(mutex_);
  const uint64_t sequence = Append(stream, std::move(launch));
  lock.unlock();
  ABSL_RETURN_IF_ERROR(WaitFor({&stream, sequence}, /*interruptible=*/false));
  return TakeError(stream.device());
}

bool Scheduler::IsIdle() {
  const Lock lock(mutex_);
  return std::ranges::all_of(busy_streams_, &Stream::idle);
}

Clock::duration Scheduler::BusyTime(int device) {
  const Lock lock(mutex_);
  return busy_times_[device];
}

void Scheduler::Inspect(Stream& stream,
                        absl::FunctionRef<void(const Launch&)> visit) {
  Lock lock(mutex_);
  while (turn_taken_) waiter_wake_.wait_for(lock, kQuietTime);
  for (size_t i = stream.next_in_batch_; i < stream.batch_.size(); ++i) {
    visit(stream.batch_[i]);
  }
  for (const Launch& launch : stream.pending_) visit(launch);
}

absl::Status Scheduler::TakeError(int device, const Signal* awaited) {
  const absl::Status own = errors_.Take([&](const LateError& error) {
    const bool is_awaited = awaited != nullptr &&
                            error.stream == awaited->source_->id() &&
                            error.sequence == awaited->sequence_;
    return error.device == device &&
           (is_awaited || hooks_.receives(error.owner));
  });
  return own.ok() ? errors_.TakeAsReader(hooks_.receives) : own;
}

absl::Status Scheduler::WaitFor(Goal goal, bool interruptible) {
  absl::Status status;
  if (goal.reached()) return status;
  hooks_.around([&] {
    Lock lock(mutex_);
    goals_.push_back(&goal);
    pool_->NoteHostWaits();
    while (status.ok() && !Pursue(lock, goal, Clock::now() + kPollInterval)) {
      lock.unlock();
      if (interruptible) status = hooks_.poll();
      lock.lock();
    }
    std::erase(goals_, &goal);
    turn_wanted_ = !goals_.empty();
    if (!busy_streams_.empty() && std::exchange(worker_asleep_, false)) {
      worker_wake_.notify_one();
    }
  });
  return status;
}

// Runs what `goal` depends on, or sleeps while another thread does.
bool Scheduler::Pursue(Lock& lock, Goal goal, Clock::time_point deadline) {
  bool spins = true;
  while (!goal.reached()) {
    if (Clock::now() >= deadline) return false;
    Stream* stream = turn_taken_ ? nullptr : RunnableFor(goal.stream);
    if (stream != nullptr && !IsLong(*Head(*stream))) {
      int launches = 0;
      TakeTurn(lock, *stream, [&](const Launch& next) {
        if (goal.reached()) return false;
        // Reading the clock takes a fifth of the time of a tiny launch.
        if (!IsSizable(next) && next.matrix_flops == 0 &&
            ++launches % kLaunchesPerTurn != 0)
          return true;
        return !IsLong(next) && Clock::now() < deadline;
      });
      continue;
    }
    turn_wanted_ = true;
    worker_asleep_ = false;
    worker_wake_.notify_one();
    if (std::exchange(spins, false)) {
      lock.unlock();
      for (const auto end = Clock::now() + kWaiterSpinTime;
           !goal.reached() && Clock::now() < end;)
        std::this_thread::yield();
      lock.lock();
    } else {
      waiter_wake_.wait_until(lock, deadline);
    }
  }
  return true;
}

const Launch* Scheduler::Head(const Stream& stream) {
  if (!stream.batch_.empty()) return &stream.batch_[stream.next_in_batch_];
  return stream.pending_.empty() ? nullptr : &stream.pending_.front();
}

// Gives the stream that has to run for `stream` to advance, or null if none
// can. The chain of waits has no cycle, since a signal is recorded before it is
// awaited.
Stream* Scheduler::RunnableFor(Stream* stream) {
  while (stream != nullptr) {
    const Launch* head = Head(*stream);
    if (head == nullptr) return nullptr;
    if (!IsParked(*head)) return stream;
    stream = head->awaits->source_;
  }
  return nullptr;
}

Stream* Scheduler::NextRunnable() {
  for (const Goal* goal : goals_) {
    if (goal->reached()) continue;
    if (Stream* stream = RunnableFor(goal->stream)) return stream;
  }
  for (Stream* stream : busy_streams_) {
    if (!IsParked(*Head(*stream))) return stream;
  }
  return nullptr;
}

// Whether the batch should take in what has been submitted since, so that its
// head can be fused with that. The batch has to at least double, which bounds
// the cost of moving it.
bool Scheduler::WantsPending(const Stream& stream) {
  const size_t left = stream.batch_.size() - stream.next_in_batch_;
  return IsSizable(*Head(stream)) &&
         stream.submitted() >= stream.batch_.back().sequence + left;
}

// Runs the head of `stream`, and each launch after it that `goes_on` accepts.
void Scheduler::TakeTurn(Lock& lock, Stream& stream,
                         absl::FunctionRef<bool(const Launch&)> goes_on) {
  turn_taken_ = true;
  turn_stream_ = &stream;
  const bool is_worker = std::this_thread::get_id() == worker_.get_id();
  pool_->SetHostLeads(!is_worker);
  std::vector<Launch>& batch = stream.batch_;
  size_t& next = stream.next_in_batch_;
  if (batch.empty()) {
    batch.swap(stream.pending_);
    stream.batch_frees_.swap(stream.pending_frees_);
  } else if (WantsPending(stream)) {
    batch.erase(batch.begin(),
                batch.begin() + static_cast<ptrdiff_t>(std::exchange(next, 0)));
    std::ranges::move(stream.pending_, std::back_inserter(batch));
    stream.pending_.clear();
    absl::erase_if(stream.batch_frees_, [&](const auto& note) {
      return note.second <= stream.completed();
    });
    stream.batch_frees_.merge(stream.pending_frees_);
  }
  lock.unlock();

  const Clock::time_point start = Clock::now();
  {
    const DefaultFloatMode float_mode;
    do {
      Backlog backlog = {std::span(batch).subspan(next), stream.batch_frees_};
      Launch& launch = batch[next++];
      if (errors_.any_spoiled()) {
        errors_.Spread(launch);
        // Fusion would run later launches before Spread() has seen them.
        backlog.launches = backlog.launches.first(1);
      }
      if (absl::Status status = Execute(backlog); !status.ok()) {
        const Lock error_lock(mutex_);
        errors_.Add(
            {launch.sequence <= stream.abandoned_ ? kNoOwner : launch.owner,
             stream.device(), stream.id(), launch.sequence, std::move(status)},
            launch);
      }
      launch.keepalive.reset();
      stream.completed_.store(launch.sequence, std::memory_order_release);
    } while (next < batch.size() && !IsParked(batch[next]) &&
             !WantsPending(stream) && goes_on(batch[next]));
  }
  if (next == batch.size()) {
    batch.clear();
    next = 0;
    stream.batch_frees_.clear();
  }

  const Clock::duration busy = Clock::now() - start;

  lock.lock();
  busy_times_[stream.device()] += busy;
  turn_taken_ = false;
  std::erase(busy_streams_, &stream);
  stream.idle() ? stream.pending_frees_.clear()
                : busy_streams_.push_back(&stream);
  // A waiter whose goal is reached is woken. If this thread was a waiter too,
  // so are the others, since one of them may have to take the next turn.
  if (is_worker ? std::ranges::any_of(goals_, &Goal::reached)
                : goals_.size() > 1) {
    waiter_wake_.notify_all();
  }
}

absl::Status Scheduler::Execute(Backlog backlog) {
  const Launch& launch = backlog.launches.front();
  absl::Status status;
  try {
    if (launch.kernel != nullptr) status = executor_->Run(backlog, *pool_);
  } catch (const std::bad_alloc&) {
    status = NoWorkingMemory();
  }
  if (launch.fires != nullptr) {
    launch.fires->time_ = Clock::now();
    launch.fires->fired_ = true;
  }
  if (status.ok()) return status;
  return {status.code(),
          absl::StrCat(launch.op, " failed: ", status.message())};
}

void Scheduler::Work() {
  Lock lock(mutex_);
  while (!stopping_) {
    AwaitWork(lock);
    // What arrives meanwhile gathers into the next batch.
    uint64_t backlog = 0;
    for (Stream* stream : busy_streams_) {
      backlog += stream->submitted() - stream->completed();
    }
    while (!stopping_ && !turn_taken_ && (backlog > 0 || !goals_.empty())) {
      Stream* stream = NextRunnable();
      if (stream == nullptr) break;
      uint64_t launches = 1;
      TakeTurn(lock, *stream, [&](const Launch&) {
        if (turn_wanted_ || launches == kLaunchesPerTurn) return false;
        ++launches;
        return true;
      });
      backlog -= std::min(backlog, launches);
    }
  }
}

void Scheduler::AwaitWork(Lock& lock) {
  const auto is_long = [](const Stream* stream) {
    return stream->submitted() - stream->completed() >= kLongQueue;
  };
  int quiet_periods = 0;
  int busy_periods = 0;
  while (!stopping_) {
    const bool can_run = !turn_taken_ && NextRunnable() != nullptr;
    if (can_run && (quiet_periods > 0 || turn_wanted_ ||
                    busy_periods >= kBusyPeriodsBeforeStart ||
                    std::ranges::any_of(busy_streams_, is_long))) {
      return;
    }
    busy_periods = can_run ? busy_periods + 1 : 0;
    const uint64_t seen = submissions_;
    if (quiet_periods < kQuietPeriodsBeforeSleep) {
      worker_wake_.wait_for(lock, kQuietTime);
    } else {
      worker_asleep_ = true;
      worker_wake_.wait(lock, [&] { return !worker_asleep_ || stopping_; });
    }
    quiet_periods = submissions_ == seen ? quiet_periods + 1 : 0;
  }
}

}  // namespace cardless::sim
