// Keeping what is queued on some streams, in place of running it.

#ifndef CARDLESS_CORE_ATEN_CAPTURE_H_
#define CARDLESS_CORE_ATEN_CAPTURE_H_

#include <ATen/core/Generator.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <thread>
#include <vector>

#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::aten {

struct Replaying {
  sim::Stream& stream;
  // It waits for an event that is not recorded yet, and so for an update.
  bool awaits_host = false;
};

// The steps of all its streams, in the order of their calls, which is one that
// they may run in.
struct Recording {
  struct Step {
    sim::Launch launch;
    size_t draws = 0;  // Of a launch with random numbers: an index of `draws`.
    std::function<void(Replaying&)> action;  // If set, in place of a launch.
  };
  // What a replay takes from a generator. Launches have offsets from `first`.
  struct Draws {
    at::Generator generator;
    uint64_t first;
    uint64_t count = 0;
  };

  std::vector<Step> steps;
  std::vector<Draws> draws;
  // So that a replay never faults, whatever the program has freed.
  std::set<std::shared_ptr<const void>> memory;
};

// Which threads may make no blocking copy, even on another stream.
enum class CaptureMode : uint8_t { kGlobal, kThreadLocal, kRelaxed };

// It lasts from its construction to its destruction. Thread-safe.
class GraphCapture {
 public:
  // Null unless the stream is being captured.
  static GraphCapture* Of(const sim::Stream& stream);

  // These throw if the card would refuse the wait.
  static void CheckWait(const sim::Stream& stream);
  static void CheckWait(const sim::Signal& signal);
  static void CheckWait(int device);
  static void CheckBlockingCopy();

  static void OnRecord(const sim::Stream& stream,
                       const std::shared_ptr<sim::Signal>& signal);
  // Returns whether the wait belongs to a capture, which `waiter` then joins.
  static bool OnAwait(const sim::Stream& waiter,
                      const std::shared_ptr<sim::Signal>& signal);

  GraphCapture(sim::Stream& origin, int64_t pool, CaptureMode mode);
  GraphCapture(const GraphCapture&) = delete;
  GraphCapture& operator=(const GraphCapture&) = delete;
  ~GraphCapture();

  sim::Stream& origin() const { return origin_; }
  int64_t pool() const { return pool_; }

  // The next launch with random numbers takes them from `generator`.
  void NoteDraw(const at::Generator& generator);
  void Add(const sim::Stream& stream, Recording::Step step);
  // A group is the steps between the two calls, which the second takes out.
  void BeginGroup();
  Recording TakeGroup();
  // Throws unless the origin has waited for every other stream.
  Recording Finish();

 private:
  // For each stream, how many of its steps are known to come before.
  using Progress = std::map<const sim::Stream*, int64_t>;

  void Hold(const sim::Operand& operand);

  sim::Stream& origin_;
  const int64_t pool_;
  const CaptureMode mode_;
  const std::thread::id thread_ = std::this_thread::get_id();
  Recording recording_;
  size_t latest_draws_ = 0;
  ptrdiff_t group_start_ = -1;
  std::set<sim::AllocationId> held_;
  std::map<const sim::Stream*, Progress> streams_;
  std::map<std::shared_ptr<const sim::Signal>, Progress> events_;
};

// Throws if `stream` is being captured, since cardless cannot replay `what`.
void RefuseToCapture(const sim::Stream& stream, std::string_view what);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_CAPTURE_H_
