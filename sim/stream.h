#ifndef CARDLESS_SIM_STREAM_H_
#define CARDLESS_SIM_STREAM_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sim/executor.h"
#include "sim/launch.h"

namespace cardless::sim {

using Clock = std::chrono::steady_clock;

// A sequence number for each stream.
using VectorClock = std::vector<uint64_t>;

// A queue of launches that run in order. The Scheduler owns and drives it.
class Stream {
 public:
  Stream(int device, int id) : device_(device), id_(id) {}

  int device() const { return device_; }
  int id() const { return id_; }

  // These give the sequence numbers of the last launch that was submitted, and
  // of the last that ran.
  uint64_t submitted() const { return submitted_; }
  uint64_t completed() const { return completed_; }
  bool idle() const { return completed_ == submitted_; }

 private:
  friend class Scheduler;

  const int device_;
  const int id_;

  // The host appends to one buffer while the other runs, so that neither takes
  // a lock or a cache line from the other for each launch.
  std::vector<Launch> pending_;
  FreeNotes pending_frees_;
  std::atomic<uint64_t> submitted_ = 0;
  // These three hold back a host that runs too far ahead.
  uint64_t next_check_ = 0;
  uint64_t lap_start_ = 0;
  double kept_in_lap_ = 0;
  // Sequence numbers for Scheduler::Drain(): the last launch that may fail, the
  // one at which it last found the stream stuck, and the last that it
  // abandoned.
  uint64_t last_fallible_ = 0;
  uint64_t stuck_at_ = 0;
  uint64_t abandoned_ = 0;

  alignas(64) std::vector<Launch> batch_;
  FreeNotes batch_frees_;
  size_t next_in_batch_ = 0;
  std::atomic<uint64_t> completed_ = 0;
};

// A signal fires once: when a stream reaches a point, or when the host says so.
// Events, waits between streams and held streams are all made of signals.
class Signal {
 public:
  bool fired() const { return fired_; }
  // Gives the time at which the signal fired.
  Clock::time_point time() const { return time_; }

  // What has to run before the signal fires. Only the sanitizer fills it in.
  VectorClock causes;

 private:
  friend class Scheduler;

  Stream* source_ = nullptr;  // It is null if the host fires the signal.
  uint64_t sequence_ = 0;
  Clock::time_point time_;
  std::atomic<bool> fired_ = false;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_STREAM_H_
