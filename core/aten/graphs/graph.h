#ifndef CARDLESS_CORE_ATEN_GRAPHS_GRAPH_H_
#define CARDLESS_CORE_ATEN_GRAPHS_GRAPH_H_

#include <cstdint>
#include <optional>

#include "core/aten/device/capture.h"

namespace cardless::aten {

// Launch records that were captured once, and are queued again at each replay.
class Graph {
 public:
  // Begins to capture the current stream, whose allocations go to `pool`.
  Graph(int64_t pool, CaptureMode mode);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  void EndCapture();
  // Queues the launches on the current stream of the graph's device.
  void Replay();

  const Recording& recording() const { return recording_; }

 private:
  const int64_t pool_;
  const c10::DeviceIndex device_;
  std::optional<GraphCapture> capture_;
  Recording recording_;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_GRAPHS_GRAPH_H_
