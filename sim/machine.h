#ifndef CARDLESS_SIM_MACHINE_H_
#define CARDLESS_SIM_MACHINE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "sim/allocator.h"
#include "sim/host_memory.h"
#include "sim/scheduler.h"
#include "sim/stream.h"

namespace cardless::sim {

// One card: its memory and its streams.
class Device {
 public:
  // Stream 0 is the default one. The rest form a pool, as on the card.
  static constexpr int kPooledStreams = 32;
  static constexpr int kStreams = 1 + kPooledStreams;

  Device(Scheduler& scheduler, int index, int64_t memory_bytes)
      : index_(index), allocator_(scheduler, index, memory_bytes) {
    for (Stream*& stream : streams_) stream = &scheduler.NewStream(index);
  }

  int index() const { return index_; }
  Allocator& allocator() { return allocator_; }
  Stream& stream(int id) { return *streams_[id]; }
  Stream& NextPooledStream() {
    return *streams_[1 + pooled_streams_taken_++ % kPooledStreams];
  }

 private:
  const int index_;
  Allocator allocator_;
  std::array<Stream*, kStreams> streams_;
  std::atomic<uint32_t> pooled_streams_taken_ = 0;
};

// A host's cards, and the scheduler that runs them all.
class Machine {
 public:
  static constexpr int kMaxDevices = 32;

  Machine(int devices, int64_t memory_bytes, WaitHooks hooks = {},
          std::shared_ptr<Executor> executor = std::make_shared<Executor>())
      : scheduler_(hooks, std::move(executor)) {
    for (int i = 0; i < devices; ++i) {
      devices_.emplace_back(scheduler_, i, memory_bytes);
    }
  }

  HostBudget& host_budget() { return host_budget_; }
  Scheduler& scheduler() { return scheduler_; }
  int device_count() const { return static_cast<int>(devices_.size()); }
  Device& device(int index) { return devices_[index]; }

 private:
  HostBudget host_budget_;
  Scheduler scheduler_;
  std::deque<Device> devices_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_MACHINE_H_
