#ifndef CARDLESS_SIM_CHIP_H_
#define CARDLESS_SIM_CHIP_H_

#include <cstdint>
#include <span>
#include <string_view>

namespace cardless::sim {

// What tells one model of card from another.
struct Chip {
  std::string_view name;
  int64_t memory_bytes;
  bool jit_by_default;
  bool has_bfloat16;
};

// Every chip that can be simulated. The first is the default.
std::span<const Chip> Chips();

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_CHIP_H_
