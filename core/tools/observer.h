// The one way in which a tool attaches to the machine. The sanitizer, dry runs,
// graph captures, the profiler and a run's summary each implement Observer, and
// the code that queues, runs, allocates and waits knows none of them.

#ifndef CARDLESS_CORE_TOOLS_OBSERVER_H_
#define CARDLESS_CORE_TOOLS_OBSERVER_H_

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>

#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::sim {
class Block;
class Device;
}  // namespace cardless::sim

namespace cardless::tools {

// What the host waits for, or asks about.
using Awaited =
    std::variant<const sim::Stream*, const sim::Signal*, const sim::Device*>;

// When the host ran a launch, and how long the card might have taken.
struct Timing {
  sim::Clock::time_point start;
  sim::Clock::time_point end;
  std::optional<double> estimate;  // In seconds.
};

// Unless a method says otherwise, it is called on the program's thread with no
// lock held, and may throw to refuse the program's call. Several threads may
// call at once.
class Observer {
 public:
  virtual ~Observer() = default;

  // A launch passes these four stages, in this order.

  // The program has made the launch. The observer may add notes to it, or
  // replace its kernel.
  virtual void OnLaunch(sim::Launch&) {}
  // Returns true if the observer has taken the launch, which is then not
  // queued.
  virtual bool TakeLaunch(const sim::Stream&, sim::Launch&) { return false; }
  // The launch has its place in a stream. The scheduler's lock is held, so this
  // must not throw or wait. It is called only if some observer was attached
  // when the runtime started.
  virtual void OnQueue(const sim::Stream&, sim::Launch&) {}
  // The launch has run, on the calling thread. This must not throw, and is
  // called only while an observer that times launches is attached.
  virtual void OnRun(const sim::Launch&, const Timing&) {}
  // Launches are not fused while they are timed.
  virtual bool times_launches() const { return false; }

  // The program has recorded an event on the stream.
  virtual void OnRecord(const sim::Stream&,
                        const std::shared_ptr<sim::Signal>&) {}
  // The stream is to wait for an event. Returns true if the observer has taken
  // that wait, which is then not queued.
  virtual bool TakeAwait(const sim::Stream&,
                         const std::shared_ptr<sim::Signal>&) {
    return false;
  }

  // The host is about to wait for the work, or to ask whether it is done.
  virtual void BeforeWait(Awaited) {}
  virtual void BeforeBlockingCopy() {}
  // These two are not called for the waits that only the simulator needs.
  virtual void AfterWait(sim::Clock::duration) {}
  // The host now knows that the work is done.
  virtual void OnHostSaw(Awaited) {}

  // `bytes` is the size that was asked for. These must not throw.
  virtual void OnAllocate(const sim::Block&, int64_t /*bytes*/) {}
  virtual void OnFree(const sim::Block&) {}
};

// The observers of this process, in the order of their first Attach(). Reading
// the list takes no lock, so that it costs a launch one load when it is empty.
class Observers {
 public:
  // An observer must never be destroyed, since another thread may still call it
  // after Detach(). Attaching or detaching it a second time changes nothing.
  static void Attach(Observer& observer);
  static void Detach(Observer& observer);

  static bool any() { return attached_.load(std::memory_order_acquire) != 0; }
  static bool any_times_launches() {
    return Any([](Observer& each) { return each.times_launches(); });
  }

  // Stops at the first observer for which `visit` returns true.
  static bool Any(auto visit) {
    for (uint32_t left = attached_.load(std::memory_order_acquire); left != 0;
         left &= left - 1) {
      if (visit(*known_[std::countr_zero(left)].load())) return true;
    }
    return false;
  }

  static void ForEach(auto visit) {
    Any([&](Observer& each) {
      visit(each);
      return false;
    });
  }

 private:
  static uint32_t BitOf(Observer& observer);

  static inline std::array<std::atomic<Observer*>, 32> known_;
  // Bit i is set while known_[i] is attached.
  static inline std::atomic<uint32_t> attached_ = 0;
};

}  // namespace cardless::tools

#endif  // CARDLESS_CORE_TOOLS_OBSERVER_H_
