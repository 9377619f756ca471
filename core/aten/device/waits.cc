#include "core/aten/device/waits.h"

#include <c10/util/Exception.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/queue.h"
#include "core/runtime/counters.h"
#include "core/tools/hazards.h"
#include "core/tools/observer.h"

namespace cardless::aten {
namespace {

using tools::Awaited;
using tools::Observer;
using tools::Observers;

// How long a drain waits for a peer, a timer or the host to release a stream.
constexpr std::chrono::seconds kDrainPatience(5);

thread_local int unseen_depth = 0;
std::atomic<int64_t> late_errors = 0;
std::atomic<int> sync_debug_mode = 0;

void BeforeWait(Awaited work) {
  Observers::ForEach([&](Observer& each) { each.BeforeWait(work); });
}

void BeforeStreamWait(const sim::Stream& stream) {
  BeforeWait(&stream);
  if (sync_debug_mode == 0 || unseen_depth > 0) return;
  const std::string message = absl::StrCat(
      "called a synchronizing ", runtime::Runtime::vendor().card, " operation");
  TORCH_CHECK(sync_debug_mode == 1, message);
  TORCH_WARN(message);
}

// Returns `is_done`.
bool NoteSeen(Awaited work, bool is_done) {
  if (is_done && unseen_depth == 0)
    Observers::ForEach([&](Observer& each) { each.OnHostSaw(work); });
  return is_done;
}

void Wait(Awaited work, auto wait) {
  const bool is_timed = unseen_depth == 0 && Observers::any();
  const auto start = is_timed ? sim::Clock::now() : sim::Clock::time_point();
  const absl::Status status = wait(Runtime().scheduler());
  if (is_timed) {
    const sim::Clock::duration time = sim::Clock::now() - start;
    Observers::ForEach([&](Observer& each) { each.AfterWait(time); });
  }
  runtime::CountSync();
  NoteSeen(work, !absl::IsCancelled(status));
  if (status.ok()) return tools::DeliverWaiting();
  ++late_errors;
  const sim::Vendor& vendor = runtime::Runtime::vendor();
  Throw(
      {status.code(),
       absl::StrCat(
           status.message(), "\n", vendor.messages.late_error,
           " The op was queued earlier, so the traceback may not show it. Set ",
           vendor.variables.launch_blocking, "=1 to raise at its call.")});
}

}  // namespace

void SynchronizeStream(sim::Stream& stream) {
  BeforeStreamWait(stream);
  Wait(&stream, [&](sim::Scheduler& scheduler) {
    return scheduler.Synchronize(stream);
  });
}

void SynchronizeSignal(const sim::Signal& signal) {
  BeforeWait(&signal);
  Wait(&signal, [&](sim::Scheduler& scheduler) {
    return scheduler.Synchronize(signal);
  });
}

void SynchronizeDevice(c10::DeviceIndex device) {
  const sim::Device& card = SimDevice(device);
  BeforeWait(&card);
  Wait(&card, [&](sim::Scheduler& scheduler) {
    return scheduler.SynchronizeDevice(card.index());
  });
}

void RunNow(sim::Stream& stream, sim::Launch&& launch) {
  BeforeStreamWait(stream);
  Observers::ForEach([](Observer& each) { each.BeforeBlockingCopy(); });
  CheckHostHasRoom(stream, launch);
  Stamp(launch);
  Wait(&stream, [&](sim::Scheduler& scheduler) {
    return scheduler.RunNow(stream, std::move(launch));
  });
}

bool Query(const sim::Stream& stream) {
  BeforeWait(&stream);
  return NoteSeen(&stream, stream.idle());
}

bool Query(const sim::Signal& signal) {
  BeforeWait(&signal);
  return NoteSeen(&signal, signal.fired());
}

UnseenWaits::UnseenWaits() { ++unseen_depth; }
UnseenWaits::~UnseenWaits() { --unseen_depth; }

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
  // The poll hook has ended a wait at which the card would hang.
  if (!status.ok()) scheduler.errors().Add({.status = status});
  if (!Observers::any() || !scheduler.IsIdle()) return;
  for (int i = 0; i < runtime->machine().device_count(); ++i) {
    Observers::ForEach(
        [&](Observer& each) { each.OnHostSaw(&runtime->machine().device(i)); });
  }
}

void DiscardLateErrors(int device) {
  Drain(/*is_whole=*/true);
  const auto is_its = [&](const sim::LateError& error) {
    return error.device == device;
  };
  while (!Runtime().scheduler().errors().Take(is_its).ok()) ++late_errors;
}

void SetSyncDebugMode(int mode) { sync_debug_mode = mode; }
int SyncDebugMode() { return sync_debug_mode; }

int64_t LateErrorCount() { return late_errors; }

}  // namespace cardless::aten
