#include "core/launch/fusion/window.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

namespace cardless::launch {

bool Window::Reaches(size_t index) {
  for (; seen_ <= index && seen_ < length_; ++seen_) {
    const sim::Launch& launch = (*this)[seen_];
    if (launch.awaits != nullptr || launch.fires != nullptr ||
        launch.has_hidden_effects) {
      length_ = seen_;
      break;
    }
    for (const sim::Operand& operand : launch.operands) {
      if (!IsCaptured(operand))
        touches_.push_back({Footprint(operand), seen_, IsWritten(operand)});
    }
  }
  return index < length_;
}

std::optional<std::vector<size_t>> Window::Predecessors(
    size_t index, std::span<const size_t> scheduled, size_t most) const {
  std::vector<size_t> found;
  std::vector<Touch> wanted;
  const auto want = [&](size_t launch) {
    const auto touches =
        std::ranges::equal_range(touches_, launch, {}, &Touch::launch);
    wanted.insert(wanted.end(), touches.begin(), touches.end());
    return std::reverse_iterator(touches.begin());
  };
  for (auto touch = want(index); touch != touches_.rend();) {
    const auto conflicts = [&](const Touch& later) {
      return later.footprint.Overlaps(touch->footprint) &&
             (later.writes || touch->writes);
    };
    if (std::ranges::none_of(wanted, conflicts) ||
        std::ranges::count(scheduled, touch->launch) > 0) {
      ++touch;
      continue;
    }
    if (found.size() == most) return std::nullopt;
    found.insert(found.begin(), touch->launch);
    touch = want(touch->launch);
  }
  return found;
}

bool Window::Outlives(sim::AllocationId allocation, size_t index) const {
  const auto freed = backlog_.frees.find(allocation);
  return freed == backlog_.frees.end() ||
         freed->second >= (*this)[index].sequence;
}

bool Window::IsDead(const sim::Operand& view, size_t writer,
                    std::span<const size_t> readers) {
  const auto freed = backlog_.frees.find(view.allocation);
  if (freed == backlog_.frees.end() || freed->second < (*this)[writer].sequence)
    return false;
  const size_t last = freed->second - (*this)[0].sequence;
  if (!Reaches(last)) return false;
  const Footprint footprint(view);
  return std::ranges::none_of(
      std::ranges::upper_bound(touches_, writer, {}, &Touch::launch),
      std::ranges::upper_bound(touches_, last, {}, &Touch::launch),
      [&](const Touch& touch) {
        return touch.footprint.Overlaps(footprint) &&
               std::ranges::count(readers, touch.launch) == 0;
      });
}

bool Conflict(const sim::Launch& a, const sim::Launch& b) {
  return std::ranges::any_of(a.operands, [&](const sim::Operand& one) {
    return std::ranges::any_of(b.operands, [&](const sim::Operand& other) {
      return Conflict(one, other);
    });
  });
}

}  // namespace cardless::launch
