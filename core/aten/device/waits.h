// The host's waits for queued work. Each raises this thread's late errors.

#ifndef CARDLESS_CORE_ATEN_DEVICE_WAITS_H_
#define CARDLESS_CORE_ATEN_DEVICE_WAITS_H_

#include <c10/core/Device.h>

#include <chrono>
#include <cstdint>
#include <optional>

#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::aten {

void SynchronizeStream(sim::Stream& stream);
void SynchronizeSignal(const sim::Signal& signal);
void SynchronizeDevice(c10::DeviceIndex device);

// Runs a blocking copy after all that `stream` holds, and waits for it.
void RunNow(sim::Stream& stream, sim::Launch&& launch);

// Whether the work is done. If so, the host is ordered after it, as by a wait.
bool Query(const sim::Stream& stream);
bool Query(const sim::Signal& signal);

// While one exists, this thread's waits order nothing for the sanitizer and are
// not reported, since the card would not make them.
class UnseenWaits {
 public:
  UnseenWaits();
  UnseenWaits(const UnseenWaits&) = delete;
  UnseenWaits& operator=(const UnseenWaits&) = delete;
  ~UnseenWaits();
};

// At the end of a test or of the process, runs the queued work that could still
// fail or give a finding, or all of it if `is_whole`. It raises no launch's
// error, and gives up on streams that stay parked. With `abandons`, no wait
// raises the errors of what is left.
void Drain(bool is_whole = false,
           std::optional<std::chrono::milliseconds> limit = std::nullopt,
           bool abandons = false);

// Runs the queued work, and drops the errors of this device's launches, which
// then count as raised.
void DiscardLateErrors(int device);

// In mode 1 a wait for a stream warns, and in mode 2 it throws.
void SetSyncDebugMode(int mode);
int SyncDebugMode();

// How many waits have raised the error of a launch.
int64_t LateErrorCount();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_WAITS_H_
