#ifndef CARDLESS_CORE_LAUNCH_FUSION_WINDOW_H_
#define CARDLESS_CORE_LAUNCH_FUSION_WINDOW_H_

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/launch/footprint.h"
#include "sim/executor.h"
#include "sim/launch.h"

namespace cardless::launch {

// The queued launches that may be fused with the first of them. The window ends
// before the next event, wait, or launch with hidden effects. Other streams
// synchronise with this one only through events, so within a window only the
// order of conflicting launches matters.
class Window {
 public:
  // `length` limits the window, and so the time that is spent searching it.
  Window(sim::Backlog backlog, size_t length)
      : backlog_(backlog), length_(std::min(length, backlog.launches.size())) {}

  // Returns whether the window has a launch at `index`. That launch has no
  // kernel if it was already fused into another.
  bool Reaches(size_t index);
  sim::Launch& operator[](size_t index) const {
    return backlog_.launches[index];
  }

  // Returns whether a launch at `index` or later may still use `allocation`.
  bool Outlives(sim::AllocationId allocation, size_t index) const;

  // Returns, in order, the launches that have to run before launch `index`:
  // those that it conflicts with, those that they conflict with, and so on.
  // Those in `scheduled` are left out. Returns nullopt if there are more than
  // `most`.
  std::optional<std::vector<size_t>> Predecessors(
      size_t index, std::span<const size_t> scheduled, size_t most) const;

  // Returns whether the value that launch `writer` writes to `view` is freed
  // before any launch other than `readers` touches it.
  bool IsDead(const sim::Operand& view, size_t writer,
              std::span<const size_t> readers);

 private:
  struct Touch {
    Footprint footprint;
    size_t launch;
    bool writes;
  };

  sim::Backlog backlog_;
  size_t length_;
  size_t seen_ = 0;
  // The accesses of the launches that have been scanned, in order.
  std::vector<Touch> touches_;
};

bool Conflict(const sim::Launch& a, const sim::Launch& b);

// Empties a launch whose work is done elsewhere. It keeps its place in the
// stream.
inline void Vacate(sim::Launch& launch) {
  launch.kernel = nullptr;
  launch.operands.clear();
}

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_WINDOW_H_
