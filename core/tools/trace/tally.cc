#include "core/tools/trace/tally.h"

#include <atomic>
#include <string_view>

#include "core/tools/trace/roofline.h"

namespace cardless::tools::trace {
namespace {

constinit Tally initial;
std::atomic<Tally*> current = &initial;

}  // namespace

Tally& CurrentTally() { return *current; }

void KeepTallyIn(void* memory) {
  Tally& tally = *static_cast<Tally*>(memory);
  if (current.exchange(&tally) != &initial) return;
  tally.launches += initial.launches;
  tally.transfers += initial.transfers;
  tally.unrecorded_hazards += initial.unrecorded_hazards;
  tally.late_errors = initial.late_errors;
}

void CountLaunch(const sim::Launch& launch) {
  if (launch.operands.empty() || launch.is_staging) return;
  Tally& tally = CurrentTally();
  (IsTransfer(launch) ? tally.transfers : tally.launches)
      .fetch_add(1, std::memory_order_relaxed);
}

void NoteLateErrors(std::string_view text) {
  auto& kept = CurrentTally().late_errors;
  kept[text.copy(kept.data(), kept.size() - 1)] = '\0';
}

}  // namespace cardless::tools::trace
