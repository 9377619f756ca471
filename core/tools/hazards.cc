#include "core/tools/hazards.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "sim/mutex.h"

namespace cardless::tools {
namespace {

using Counted = std::pair<Hazard, int64_t>;

Hooks installed;
// It guards Waiting(). Any other lock may be held when it is taken.
sim::Mutex mutex;
std::atomic<bool> is_any_waiting = false;

std::vector<Counted>& Waiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<std::vector<Counted>> waiting;
  return *waiting;
}

}  // namespace

void SetHooks(Hooks hooks) { installed = hooks; }

sim::Site CurrentSite() { return installed.locate(); }

uint64_t CurrentStackHash() { return installed.hash_stack(); }

void Report(const Hazard& hazard) {
  const sim::MutexLock lock(mutex);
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
  const sim::MutexLock lock(mutex);
  is_any_waiting = false;
  return std::exchange(Waiting(), {});
}

}  // namespace cardless::tools
