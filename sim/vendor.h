#ifndef CARDLESS_SIM_VENDOR_H_
#define CARDLESS_SIM_VENDOR_H_

#include <span>
#include <string_view>

#include "sim/chip.h"

namespace cardless::sim {

// A maker of cards: its chips, and its words.
struct Vendor {
  std::string_view name;         // As CARDLESS_VENDOR has it.
  std::string_view card;         // In messages and variables, such as "NPU".
  std::string_view collectives;  // Likewise, such as "HCCL".
  const char* visible_devices;
  const char* launch_blocking;
  std::span<const Chip> chips;  // The first is the default.
};

extern const Vendor kAscend;
extern const Vendor kMusa;

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_VENDOR_H_
