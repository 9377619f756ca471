// The few facts that decide a run's verdict. They can be kept in a mapped file,
// so that `cardless run` reads them however the process ends.

#ifndef CARDLESS_CORE_TOOLS_TRACE_TALLY_H_
#define CARDLESS_CORE_TOOLS_TRACE_TALLY_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "sim/launch.h"

namespace cardless::tools::trace {

// python/cardless/_checks/tallies.py reads this layout.
struct Tally {
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> transfers = 0;
  // Hazards that were found, but are not in the journal of findings yet.
  std::atomic<int64_t> unrecorded_hazards = 0;
  // The errors of launches that no wait has raised. A zero byte ends the text.
  std::array<char, 4072> late_errors = {};
};

Tally& CurrentTally();
// From now on the tally is kept in `memory`, which has to be zeroed and must
// never be unmapped. What was counted before the first call is carried over.
void KeepTallyIn(void* memory);

// Counts a launch that the card would run.
void CountLaunch(const sim::Launch& launch);
void NoteLateErrors(std::string_view text);

}  // namespace cardless::tools::trace

#endif  // CARDLESS_CORE_TOOLS_TRACE_TALLY_H_
