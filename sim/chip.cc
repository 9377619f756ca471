#include "sim/chip.h"

#include <span>

#include "sim/bytes.h"

namespace cardless::sim {

std::span<const Chip> Chips() {
  static constexpr Chip kChips[] = {
      // name, memory, JIT by default, bfloat16
      {"Ascend910B3", 64 * kGiB, false, true},
      {"Ascend910B4", 32 * kGiB, false, true},
      {"Ascend910A", 32 * kGiB, true, false},
      {"Ascend310P3", 21527 * kMiB, true, false},
  };
  return kChips;
}

}  // namespace cardless::sim
