#include "core/aten/queue.h"

#include <ATen/Parallel.h>
#include <c10/util/Exception.h>
#include <torch/csrc/autograd/graph_task.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/aten/capture.h"
#include "core/aten/device.h"
#include "core/aten/errors.h"
#include "core/aten/owners.h"
#include "core/aten/profiler.h"
#include "core/runtime/counters.h"
#include "core/sanitizer/hazards.h"
#include "core/sanitizer/sanitizer.h"
#include "core/trace/dry_run.h"
#include "core/trace/summary.h"
#include "core/trace/tally.h"
#include "core/trace/tracer.h"

namespace cardless::aten {
namespace {

// How long a drain waits for a peer, a timer or the host to release a stream.
constexpr std::chrono::seconds kDrainPatience(5);

struct ThreadState {
  int stagings = 0;
  int unseen_waits = 0;
};

thread_local ThreadState current;
std::atomic<int64_t> late_errors = 0;
std::atomic<int> sync_debug_mode = 0;

// PyTorch keeps the count for each thread, and an autograd thread never hears
// of a change. So those follow the thread that last ran an op outside them.
int ThreadCount() {
  static std::atomic<int> latest = at::get_num_threads();
  if (torch::autograd::get_current_graph_task_id() != -1) return latest;
  const int threads = at::get_num_threads();
  latest.store(threads, std::memory_order_relaxed);
  return threads;
}

// Before it gives up, the host takes back the pages of the cards' caches.
void CheckHostHasRoom(const sim::Stream& stream, const sim::Launch& launch) {
  runtime::Runtime& runtime = Runtime();
  sim::Machine& machine = runtime.machine();
  if (runtime.dry_run() != nullptr ||
      machine.host_budget().Admit(stream, launch).ok())
    return;
  for (int i = 0; i < machine.device_count(); ++i)
    Check(machine.scheduler().SynchronizeDevice(i));
  for (int i = 0; i < machine.device_count(); ++i)
    machine.device(i).allocator().ReturnCachedPages();
  Check(machine.host_budget().Admit(stream, launch));
}

// Returns `is_done`.
bool NoteSeen(const auto& work, bool is_done) {
  sanitizer::Sanitizer* sanitizer = Runtime().sanitizer();
  if (sanitizer != nullptr && is_done && current.unseen_waits == 0)
    sanitizer->HostSaw(work);
  return is_done;
}

void AnnounceWait(const sim::Stream& stream) {
  GraphCapture::CheckWait(stream);
  if (sync_debug_mode == 0 || current.unseen_waits > 0) return;
  const std::string message = absl::StrCat(
      "called a synchronizing ", runtime::Runtime::vendor().card, " operation");
  TORCH_CHECK(sync_debug_mode == 1, message);
  TORCH_WARN(message);
}

void Wait(const auto& work, auto wait) {
  trace::Summary* summary =
      current.unseen_waits == 0 ? Runtime().summary() : nullptr;
  const auto start =
      summary != nullptr ? sim::Clock::now() : sim::Clock::time_point();
  const absl::Status status = wait(Runtime().scheduler());
  if (summary != nullptr)
    summary->OnWait(sanitizer::CurrentSite(), sim::Clock::now() - start);
  runtime::CountSync();
  NoteSeen(work, !absl::IsCancelled(status));
  if (status.ok()) return sanitizer::DeliverWaiting();
  ++late_errors;
  const sim::Vendor& vendor = runtime::Runtime::vendor();
  Throw(
      {status.code(),
       absl::StrCat(
           status.message(),
           &vendor == &sim::kAscend
               ? "\nThe Inner error is reported as above."
               : "\nMUSA kernel errors might be asynchronously reported.",
           " The op was queued earlier, so the traceback may not show it. Set ",
           vendor.launch_blocking, "=1 to raise at its call.")});
}

void FillIn(sim::Launch& launch) {
  runtime::Runtime& runtime = Runtime();
  launch.owner = CurrentOwner();
  launch.threads = ThreadCount();
  launch.is_staging = current.stagings > 0;
  if (runtime.sanitizer() != nullptr) launch.site = sanitizer::CurrentSite();
  if (runtime.tracer().is_on()) launch.correlation = CorrelateLaunch();
  if (runtime.dry_run() != nullptr && runtime.dry_run()->Screen(launch)) {
    sanitizer::Report({.kind = sanitizer::Hazard::kPlaceholder,
                       .later = {launch.op, sanitizer::CurrentSite()}});
  }
}

}  // namespace

void Stamp(sim::Launch& launch) {
  FillIn(launch);
  trace::CountLaunch(launch);
}

void Submit(sim::Stream& stream, sim::Launch&& launch) {
  runtime::Runtime& runtime = Runtime();
  FillIn(launch);
  if (GraphCapture* capture = GraphCapture::Of(stream))
    return capture->Add(stream, {std::move(launch)});
  CheckHostHasRoom(stream, launch);
  trace::CountLaunch(launch);
  Check(runtime.scheduler().Submit(stream, std::move(launch)));
  if (runtime.settings().launches_block)
    Check(runtime.scheduler().Synchronize(stream));
  sanitizer::DeliverWaiting();
}

void RunNow(sim::Stream& stream, sim::Launch&& launch) {
  AnnounceWait(stream);
  GraphCapture::CheckBlockingCopy();
  CheckHostHasRoom(stream, launch);
  Stamp(launch);
  Wait(stream, [&](sim::Scheduler& scheduler) {
    return scheduler.RunNow(stream, std::move(launch));
  });
}

Staging::Staging() { ++current.stagings; }

Staging::~Staging() { --current.stagings; }

UnseenWaits::UnseenWaits() { ++current.unseen_waits; }

UnseenWaits::~UnseenWaits() { --current.unseen_waits; }

std::shared_ptr<sim::Signal> Record(sim::Stream& stream) {
  std::shared_ptr<sim::Signal> signal = Runtime().scheduler().Record(stream);
  GraphCapture::OnRecord(stream, signal);
  return signal;
}

void Await(sim::Stream& stream, std::shared_ptr<sim::Signal> signal) {
  if (!GraphCapture::OnAwait(stream, signal))
    Runtime().scheduler().Await(stream, std::move(signal));
}

void WaitForStream(sim::Stream& waiter, sim::Stream& other) {
  Await(waiter, Record(other));
}

void Sleep(sim::Stream& stream, std::chrono::nanoseconds time) {
  if (GraphCapture* capture = GraphCapture::Of(stream)) {
    return capture->Add(stream, {.action = [time](Replaying& replaying) {
                          Sleep(replaying.stream, time);
                        }});
  }
  // Starts a timer when the stream gets there, and so holds up no other stream.
  struct Timer : sim::Kernel {
    absl::Status Run(const sim::Launch&, sim::ThreadPool&) const override {
      std::thread([time = time, alarm = alarm] {
        std::this_thread::sleep_for(time);
        Runtime().scheduler().Fire(*alarm);
      }).detach();
      return absl::OkStatus();
    }

    std::chrono::nanoseconds time;
    std::shared_ptr<sim::Signal> alarm = std::make_shared<sim::Signal>();
  };
  const auto timer = std::make_shared<Timer>();
  timer->time = time;
  Submit(stream, {.op = "sleep", .kernel = timer});
  Submit(stream, {.op = "sleep", .awaits = timer->alarm});
}

bool Query(const sim::Stream& stream) {
  GraphCapture::CheckWait(stream);
  return NoteSeen(stream, stream.idle());
}

bool Query(const sim::Signal& signal) {
  GraphCapture::CheckWait(signal);
  return NoteSeen(signal, signal.fired());
}

void SynchronizeStream(sim::Stream& stream) {
  AnnounceWait(stream);
  Wait(stream, [&](sim::Scheduler& scheduler) {
    return scheduler.Synchronize(stream);
  });
}

void SynchronizeSignal(const sim::Signal& signal) {
  GraphCapture::CheckWait(signal);
  Wait(signal, [&](sim::Scheduler& scheduler) {
    return scheduler.Synchronize(signal);
  });
}

void SynchronizeDevice(c10::DeviceIndex device) {
  const sim::Device& card = SimDevice(device);
  GraphCapture::CheckWait(card.index());
  Wait(card, [&](sim::Scheduler& scheduler) {
    return scheduler.SynchronizeDevice(card.index());
  });
}

void Drain(bool is_whole, std::optional<std::chrono::milliseconds> limit,
           bool abandons) {
  runtime::Runtime* runtime = runtime::Runtime::IfStarted();
  if (runtime == nullptr) return;
  sim::Scheduler& scheduler = runtime->scheduler();
  const absl::Status status =
      scheduler.Drain({.skips_infallible = !is_whole,
                       .deadline = limit ? sim::Clock::now() + *limit
                                         : sim::Clock::time_point::max(),
                       .patience = kDrainPatience,
                       .abandons = abandons});
  if (absl::IsCancelled(status)) Throw(status);
  // The poll has ended a wait at which the card would hang.
  if (!status.ok()) scheduler.errors().Add({.status = status});
  sanitizer::Sanitizer* sanitizer = runtime->sanitizer();
  if (sanitizer == nullptr || !scheduler.IsIdle()) return;
  for (int i = 0; i < runtime->machine().device_count(); ++i)
    sanitizer->HostSaw(runtime->machine().device(i));
}

void SetSyncDebugMode(int mode) { sync_debug_mode = mode; }

int SyncDebugMode() { return sync_debug_mode; }

int64_t LateErrorCount() { return late_errors; }

}  // namespace cardless::aten
