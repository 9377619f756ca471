#include "core/tools/sanitizer/history.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <vector>

#include "core/launch/footprint.h"
#include "core/launch/views.h"

namespace cardless::tools::sanitizer {
namespace {

// Whether two touches whose views intersect have a byte in common, whatever any
// indices choose.
bool AlwaysMeet(const Touch& a, const Touch& b) {
  if (a.is_logged || b.is_logged) return false;
  if (a.indexed != nullptr)
    return b.indexed == nullptr && launch::Covers(b.view, a.view);
  return b.indexed == nullptr || launch::Covers(a.view, b.view);
}

}  // namespace

void History::Add(const Touch& touch) {
  constexpr ptrdiff_t kRecent = 8;
  constexpr size_t kMostLogged = 64;
  const auto own = std::ranges::find(
      streams_, touch.moment.stream,
      [](const auto& touches) { return touches[0].moment.stream; });
  if (own == streams_.end()) return streams_.push_back({touch});
  // Whatever races with a touch also races with a later one of the same kind,
  // so only the later is kept. That is done for indexed touches too, to bound
  // the history, but for logged ones only once there are many.
  const auto repeated = std::find_if(
      own->end() - std::min(kRecent, std::ssize(*own)), own->end(),
      [&](const Touch& old) {
        return (!old.is_logged || own->size() > kMostLogged) &&
               old.use.writes == touch.use.writes &&
               (old.indexed == nullptr) == (touch.indexed == nullptr) &&
               launch::IsSameView(old.view, touch.view);
      });
  if (repeated != own->end()) own->erase(repeated);
  own->insert(std::ranges::upper_bound(
                  *own, touch.moment.sequence, {},
                  [](const Touch& old) { return old.moment.sequence; }),
              touch);
}

std::optional<Use> History::TakeConflict(
    const Touch& later, const sim::VectorClock& clock,
    absl::FunctionRef<void(const Touch&)> on_doubt) {
  std::optional<Use> latest;
  for (std::vector<Touch>& touches : streams_) {
    for (auto i = std::ssize(touches) - 1;
         i >= 0 && !touches[i].moment.IsIn(clock); --i) {
      const Touch& touch = touches[i];
      if (!(later.use.writes || touch.use.writes) ||
          !launch::Intersect(later.view, touch.view))
        continue;
      if (!AlwaysMeet(touch, later)) {
        on_doubt(touch);
        continue;
      }
      if (!latest) latest = touch.use;
      touches.erase(touches.begin() + i);
    }
  }
  if (latest) std::erase_if(streams_, std::ranges::empty);
  return latest;
}

bool History::Forget(const sim::VectorClock& clock) {
  bool forgot = false;
  for (std::vector<Touch>& touches : streams_) {
    const auto kept = std::ranges::find_if_not(
        touches, [&](const Touch& touch) { return touch.moment.IsIn(clock); });
    forgot |= kept != touches.begin();
    touches.erase(touches.begin(), kept);
  }
  if (forgot) std::erase_if(streams_, std::ranges::empty);
  return forgot;
}

void History::ForEach(absl::FunctionRef<void(const Touch&)> visit) const {
  for (const std::vector<Touch>& touches : streams_)
    std::ranges::for_each(touches, visit);
}

}  // namespace cardless::tools::sanitizer
