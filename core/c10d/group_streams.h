#ifndef CARDLESS_CORE_C10D_GROUP_STREAMS_H_
#define CARDLESS_CORE_C10D_GROUP_STREAMS_H_

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/aten/device/capture.h"
#include "core/c10d/exchange.h"
#include "core/c10d/peers.h"
#include "core/c10d/recovery.h"
#include "core/c10d/work.h"
#include "sim/mutex.h"
#include "sim/stream.h"

namespace cardless::collectives {

// A group's own streams: one for its collectives, and one for each direction to
// each rank. A call parks its stream while a thread of its own moves the data.
class GroupStreams {
 public:
  // `name` is how errors refer to the group.
  GroupStreams(std::shared_ptr<Peers> peers, std::string name,
               std::chrono::milliseconds timeout)
      : peers_(std::move(peers)), name_(std::move(name)), timeout_(timeout) {}

  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }

  // The exchange runs after all that the current stream of `device` holds now.
  QueuedWork::Entry Queue(Exchange exchange, c10::DeviceIndex device,
                          QueuedWork::Tensors inputs,
                          QueuedWork::Tensors outputs);

  // Waits for all calls. Throws their error, unless it only repeats one that
  // was raised already.
  void Drain();

 private:
  // The channel, and the other rank of a send or a receive.
  using RouteKey = std::pair<Channel, int>;

  struct Route {
    std::map<c10::DeviceIndex, sim::Stream*> streams;
    std::shared_ptr<sim::Signal> last_done;
  };

  class Task;

  std::shared_ptr<Recovery> RecoveryOf(RouteKey key);

  // Has each replay of the graph queue the call, and wait for it at once.
  void QueueAtReplay(aten::GraphCapture& capture, const QueuedWork::Entry& call,
                     Exchange exchange);

  const std::shared_ptr<Peers> peers_;
  const std::string name_;
  std::atomic<std::chrono::milliseconds> timeout_;
  // The value of aten::LateErrorCount() when the group broke, or -1.
  const std::shared_ptr<std::atomic<int64_t>> broke_at_ =
      std::make_shared<std::atomic<int64_t>>(-1);
  // A graph may outlive the group.
  const std::shared_ptr<GroupStreams*> self_ =
      std::make_shared<GroupStreams*>(this);

  // It keeps the two launches of a call together, so it is held while they are
  // given to the scheduler.
  sim::Mutex mutex_;
  std::map<RouteKey, Route> routes_ ABSL_GUARDED_BY(mutex_);
  // Unlike the routes, these outlive Drain().
  std::map<RouteKey, std::shared_ptr<Recovery>> recoveries_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_GROUP_STREAMS_H_
