// Queuing work on streams. Each step is shown to the observers.

#ifndef CARDLESS_CORE_ATEN_DEVICE_QUEUE_H_
#define CARDLESS_CORE_ATEN_DEVICE_QUEUE_H_

#include <memory>

#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::aten {

// Queues `launch`, unless an observer such as a graph capture takes it. It
// waits if the stream is full.
void Submit(sim::Stream& stream, sim::Launch&& launch);

// Submit()'s preparations, for a caller that gives `launch` to the scheduler by
// itself: notes who made it, shows it to the observers, and counts it.
void Stamp(sim::Launch& launch);

// Throws if the host has no room for the pages that `launch` would write.
void CheckHostHasRoom(const sim::Stream& stream, const sim::Launch& launch);

// While one exists, this thread's launches are marked `is_staging`.
class Staging {
 public:
  Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();
};

// Gives a signal that fires once all that `stream` holds now has run.
std::shared_ptr<sim::Signal> Record(sim::Stream& stream);
// Later work on `stream` starts after `signal` has fired.
void Await(sim::Stream& stream, std::shared_ptr<sim::Signal> signal);
// Later work on `waiter` starts after all that `other` holds now.
void WaitForStream(sim::Stream& waiter, sim::Stream& other);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_QUEUE_H_
