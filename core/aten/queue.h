// Queuing work on streams and waiting for it, in sight of every tool.

#ifndef CARDLESS_CORE_ATEN_QUEUE_H_
#define CARDLESS_CORE_ATEN_QUEUE_H_

#include <c10/core/Device.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::aten {

// Fills in how and where this thread makes `launch`, as the tools need it, and
// counts it as run.
void Stamp(sim::Launch& launch);
// Stamps and queues `launch`, or gives it to the stream's capture.
void Submit(sim::Stream& stream, sim::Launch&& launch);
// The same, but waits for it.
void RunNow(sim::Stream& stream, sim::Launch&& launch);

// While one lives, this thread's launches are `is_staging`.
class Staging {
 public:
  Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();
};

// While one lives, this thread's waits order nothing for the sanitizer, since
// the card would not make them.
class UnseenWaits {
 public:
  UnseenWaits();
  UnseenWaits(const UnseenWaits&) = delete;
  UnseenWaits& operator=(const UnseenWaits&) = delete;
  ~UnseenWaits();
};

// As the scheduler's, but they may be part of a capture.
std::shared_ptr<sim::Signal> Record(sim::Stream& stream);
void Await(sim::Stream& stream, std::shared_ptr<sim::Signal> signal);
// Later work on `waiter` starts after all that `other` holds now.
void WaitForStream(sim::Stream& waiter, sim::Stream& other);

// Later work on `stream` starts that much later.
void Sleep(sim::Stream& stream, std::chrono::nanoseconds time);

// Whether it is done. A yes orders the host after it, as a wait does.
bool Query(const sim::Stream& stream);
bool Query(const sim::Signal& signal);

void SynchronizeStream(sim::Stream& stream);
void SynchronizeSignal(const sim::Signal& signal);
void SynchronizeDevice(c10::DeviceIndex device);

// At the end of a test or of the process, runs the queued work that could still
// fail or give a finding, or all of it if `is_whole`. It raises no launch's
// error, and gives up on streams that stay parked. With `abandons`, no wait
// raises the errors of what is left.
void Drain(bool is_whole = false,
           std::optional<std::chrono::milliseconds> limit = std::nullopt,
           bool abandons = false);

// At 1 a wait for a stream warns, and at 2 it throws.
void SetSyncDebugMode(int mode);
int SyncDebugMode();

// How many waits have raised the error of a launch.
int64_t LateErrorCount();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_QUEUE_H_
