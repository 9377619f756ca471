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

// The launches that one may be fused with: it is the first, and they end before
// the next event or wait. Other streams see this one's memory only through
// those, so within a window only the order of conflicting launches matters.
class Window {
 public:
  // `length` bounds it, and so the time spent looking.
  Window(sim::Backlog backlog, size_t length)
      : backlog_(backlog), length_(std::min(length, backlog.launches.size())) {}

  // Whether there is a launch at `index`. It has no kernel if its work has
  // been taken over.
  bool Reaches(size_t index);
  sim::Launch& operator[](size_t index) const {
    return backlog_.launches[index];
  }

  // Whether any launch from `index` on may still use `allocation`.
  bool Outlives(sim::AllocationId allocation, size_t index) const;

  // What has to run before launch `index` can, leaving out `gone`: the launches
  // that it conflicts with, those that they do, and so on, in order. Nothing
  // if there are more than `most`.
  std::optional<std::vector<size_t>> Predecessors(size_t index,
                                                  std::span<const size_t> gone,
                                                  size_t most) const;

  // Whether what launch `writer` writes to `view` is freed before any launch
  // but `readers` touches it.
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
  std::vector<Touch> touches_;  // Of the launches seen, in order.
};

bool Conflict(const sim::Launch& a, const sim::Launch& b);

// Leaves a launch whose work is done elsewhere with only its place in the
// order.
inline void Vacate(sim::Launch& launch) {
  launch.kernel = nullptr;
  launch.operands.clear();
}

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_WINDOW_H_
