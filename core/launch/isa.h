// What this host's CPU can run, and the caps that CARDLESS_ISA puts on it.

#ifndef CARDLESS_CORE_LAUNCH_ISA_H_
#define CARDLESS_CORE_LAUNCH_ISA_H_

#include <span>
#include <string_view>

#include "core/plugin/abi.h"

namespace cardless::launch {

// A value of CARDLESS_ISA.
struct IsaCap {
  std::string_view name;
  CardlessFeatures allowed;
  CardlessFeatures required;  // What a CPU needs to go by this name.
  CardlessIsa plugin_level;   // For the `isa` field of the host's table.
};

// The caps of this architecture. Each allows more than the one before it.
std::span<const IsaCap> IsaCaps();

// The last cap whose required features are all in `features`.
const IsaCap& CapOf(CardlessFeatures features);

// The features that both the CPU and the operating system support.
CardlessFeatures HostFeatures();

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_ISA_H_
