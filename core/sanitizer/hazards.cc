#include "core/sanitizer/hazards.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"

namespace cardless::sanitizer {
namespace {

using Counted = std::pair<Hazard, int64_t>;

Hooks installed;
std::mutex mutex;
std::atomic<bool> is_any_waiting = false;

std::vector<Counted>& Waiting() {
  static absl::NoDestructor<std::vector<Counted>> waiting;
  return *waiting;
}

}  // namespace

void SetHooks(Hooks hooks) { installed = hooks; }

sim::Site CurrentSite() { return installed.locate(); }

void Report(const Hazard& hazard) {
  const std::scoped_lock lock(mutex);
  const auto same = std::ranges::find(Waiting(), hazard, &Counted::first);
  if (same != Waiting().end()) return void(++same->second);
  Waiting().emplace_back(hazard, 1);
  is_any_waiting = true;
  installed.notify(hazard);
}

void DeliverWaiting() {
  if (is_any_waiting) installed.deliver();
}

std::vector<Counted> TakeHazards() {
  const std::scoped_lock lock(mutex);
  is_any_waiting = false;
  return std::exchange(Waiting(), {});
}

}  // namespace cardless::sanitizer
