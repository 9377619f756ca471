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

// For each of some streams, a sequence number.
using VectorClock = std::vector<uint64_t>;

// A queue of launches that run in order. The Scheduler owns and drives it.
class Stream {
 public:
  Stream(int device, int id) : device_(device), id_(id) {}

  int device() const { return device_; }
  int id() const { return id_; }

  // Sequence numbers: of the last launch submitted, and of the last that ran.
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
  // For holding back a host that runs ahead.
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

// Something that happens once: a stream reaches a point, or the host says so.
// Events, waits between streams and held streams are all made of it.
class Signal {
 public:
  bool fired() const { return fired_; }
  // When it fired.
  Clock::time_point time() const { return time_; }

  // What has to run before it fires, if the scheduler's observer keeps that.
  VectorClock causes;

 private:
  friend class Scheduler;

  Stream* source_ = nullptr;  // Null if the host fires it.
  uint64_t sequence_ = 0;
  Clock::time_point time_;
  std::atomic<bool> fired_ = false;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_STREAM_H_
