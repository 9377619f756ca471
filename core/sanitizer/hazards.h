// What was found, on its way to the embedding program, which puts it in words.

#ifndef CARDLESS_CORE_SANITIZER_HAZARDS_H_
#define CARDLESS_CORE_SANITIZER_HAZARDS_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/launch.h"

namespace cardless::sanitizer {

// Who touched memory. By default, the host.
struct Use {
  static Use By(const sim::Launch& launch, bool writes) {
    return {launch.op, launch.site, launch.device, launch.stream, writes};
  }

  bool operator==(const Use&) const = default;

  std::string_view op;
  sim::Site site = sim::kNoSite;
  int device = -1;
  int stream = -1;
  bool writes = false;
};

struct Hazard {
  enum Kind : uint8_t {
    kRace,
    kReuse,
    kHostRace,         // `later` is the host's, in pinned memory.
    kUnwrittenValue,   // `earlier` is the allocation.
    kUnwrittenChoice,  // The same, where the value decides whether an op fails.
    // These have only `later`.
    kSaturation,
    kPlaceholder,  // A dry run has given one for a value.
    kUpperBound,   // It has taken that for a size.
    kTagMismatch,  // A send and its receive have different tags.
  };

  bool operator==(const Hazard&) const = default;

  Kind kind;
  Use earlier;
  Use later;
};

struct Hooks {
  // Where this thread is in the program. Never called with a lock held.
  sim::Site (*locate)() = [] { return sim::kNoSite; };
  // This one is new, and waits to be taken. Called from any thread, with locks
  // held.
  void (*notify)(const Hazard&) = [](const Hazard&) {};
  // Takes what is waiting, on this thread. Never called with a lock held.
  void (*deliver)() = [] {};
};

void SetHooks(Hooks hooks);
sim::Site CurrentSite();

void Report(const Hazard& hazard);
// Calls the `deliver` hook if any hazard is waiting, so that a finding is
// recorded before the call that caused it returns.
void DeliverWaiting();
// Each with how often it was reported.
std::vector<std::pair<Hazard, int64_t>> TakeHazards();

}  // namespace cardless::sanitizer

#endif  // CARDLESS_CORE_SANITIZER_HAZARDS_H_
