// Task groups let a program change part of a graph: a group of its launches is
// replaced, while a replay waits for an external event just before them.
// torch_npu has an API for this.

#ifndef CARDLESS_CORE_ATEN_GRAPHS_GRAPH_UPDATES_H_
#define CARDLESS_CORE_ATEN_GRAPHS_GRAPH_UPDATES_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "core/aten/device/capture.h"
#include "sim/stream.h"

namespace cardless::aten {

class TaskGroup : public std::enable_shared_from_this<TaskGroup> {
 public:
  // Call these around the group's ops, on a stream that is being captured.
  static void Begin(const sim::Stream& stream);
  static std::shared_ptr<TaskGroup> End(const sim::Stream& stream);

  // Call these around the ops that replace the group's, on any other stream.
  void BeginUpdate(sim::Stream& stream);
  void EndUpdate();

 private:
  class LateKernel;
  class Installer;

  void Set(Recording recording);
  std::shared_ptr<const Recording> Get() const;
  void Replay(Replaying& replaying);

  int64_t pool_ = 0;
  // An update takes effect in the order of its own stream, which may be far
  // behind the host. These are the host's latest, and the one in effect.
  std::shared_ptr<const Recording> recording_;
  std::shared_ptr<const Recording> installed_;
  sim::Stream* update_stream_ = nullptr;
  std::optional<GraphCapture> update_;
};

// An event that may be awaited before it is recorded, and stays recorded until
// it is reset.
class ExternalEvent : public std::enable_shared_from_this<ExternalEvent> {
 public:
  // Ends the waits whose event has not been recorded for 30 s, and returns an
  // error if there were any.
  static absl::Status EndForlornWaits();

  void Record(sim::Stream& stream);
  void Wait(sim::Stream& stream);
  void Reset(sim::Stream& stream);

 private:
  using Action = void (ExternalEvent::*)(Replaying&);

  void NowOrAtReplay(sim::Stream& stream, Action action);
  void RecordNow(Replaying& replaying);
  void WaitNow(Replaying& replaying);
  void ResetNow(Replaying& replaying);

  std::shared_ptr<sim::Signal> recorded_;
  // The waits that came before a record, in order. Null stands for a reset.
  std::deque<std::shared_ptr<sim::Signal>> gates_;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_GRAPHS_GRAPH_UPDATES_H_
