// A hazard is what a tool has found. The embedding program takes hazards from
// here, and words them as findings.

#ifndef CARDLESS_CORE_TOOLS_HAZARDS_H_
#define CARDLESS_CORE_TOOLS_HAZARDS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/launch.h"

namespace cardless::tools {

// One access to memory. The default values describe an access by the host.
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
    kHostRace,        // `later` is the host's, in pinned memory.
    kUnwrittenValue,  // `earlier` is the allocation.
    // Like kUnwrittenValue, where the value decides whether an op fails.
    kUnwrittenChoice,
    kProgramRace,  // The two uses are lines of one Triton kernel.
    // The kinds from here on have only `later`.
    kSaturation,
    // A dry run has given zero for a value that it did not compute.
    kPlaceholder,
    kUpperBound,   // It has taken that for a size.
    kTagMismatch,  // A send and its receive have different tags.
    kStrayRead,    // A Triton kernel reads out of bounds, and drops the value.
  };

  bool operator==(const Hazard&) const = default;

  Kind kind;
  Use earlier;
  Use later;
  std::string detail;  // A sentence, for what the uses cannot say.
};

struct Hooks {
  // Gives this thread's line in the program. It is never called with a lock
  // held.
  sim::Site (*locate)() = [] { return sim::kNoSite; };
  // A hash of this thread's whole call stack. Never called with a lock held.
  uint64_t (*hash_stack)() = [] { return uint64_t{0}; };
  // Is told of each new hazard that waits to be taken. Any thread may call it,
  // with locks held.
  void (*notify)(const Hazard&) = [](const Hazard&) {};
  // Takes the waiting hazards on this thread. It is never called with a lock
  // held.
  void (*deliver)() = [] {};
};

void SetHooks(Hooks hooks);
sim::Site CurrentSite();
uint64_t CurrentStackHash();

void Report(const Hazard& hazard);
// Calls the `deliver` hook if any hazard is waiting, so that a finding is
// recorded before the call that caused it returns.
void DeliverWaiting();
// Gives each waiting hazard with how often it was reported, and clears them.
std::vector<std::pair<Hazard, int64_t>> TakeHazards();

}  // namespace cardless::tools

#endif  // CARDLESS_CORE_TOOLS_HAZARDS_H_
