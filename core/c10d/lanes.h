#ifndef CARDLESS_CORE_C10D_LANES_H_
#define CARDLESS_CORE_C10D_LANES_H_

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "core/aten/capture.h"
#include "core/c10d/exchange.h"
#include "core/c10d/peers.h"
#include "core/c10d/recovery.h"
#include "core/c10d/work.h"
#include "sim/stream.h"

namespace cardless::collectives {

// A group's own streams: one for its collectives, and one for each direction to
// each rank. A call parks its stream while a thread of its own moves the data.
class Lanes {
 public:
  // `name` is the group's, in errors.
  Lanes(std::shared_ptr<Peers> peers, std::string name,
        std::chrono::milliseconds timeout)
      : peers_(std::move(peers)), name_(std::move(name)), timeout_(timeout) {}

  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }

  // It runs after all that the current stream of `device` holds now.
  QueuedWork::Call Queue(Exchange exchange, c10::DeviceIndex device,
                         QueuedWork::Tensors inputs,
                         QueuedWork::Tensors outputs);

  // Waits for all calls. Throws an error of theirs, unless it only repeats one
  // that was raised.
  void Drain();

 private:
  // The channel, and the other rank of a send or a receive.
  using LaneKey = std::pair<Channel, int>;

  struct Lane {
    std::map<c10::DeviceIndex, sim::Stream*> streams;
    std::shared_ptr<sim::Signal> last_done;
  };

  class Task;

  std::shared_ptr<Recovery> RecoveryOf(LaneKey key);

  // Leaves it to each replay to queue the call, and to wait for it at once.
  void QueueAtReplay(aten::GraphCapture& capture, const QueuedWork::Call& call,
                     Exchange exchange);

  const std::shared_ptr<Peers> peers_;
  const std::string name_;
  std::atomic<std::chrono::milliseconds> timeout_;
  // aten::LateErrorCount() when the group broke, or -1.
  const std::shared_ptr<std::atomic<int64_t>> broke_at_ =
      std::make_shared<std::atomic<int64_t>>(-1);
  // A graph may outlive the group.
  const std::shared_ptr<Lanes*> self_ = std::make_shared<Lanes*>(this);

  std::mutex mutex_;
  std::map<LaneKey, Lane> lanes_;
  // Unlike the lanes, these outlive Drain().
  std::map<LaneKey, std::shared_ptr<Recovery>> recoveries_;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_LANES_H_
