#ifndef CARDLESS_SIM_BYTES_H_
#define CARDLESS_SIM_BYTES_H_

#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"

namespace cardless::sim {

inline constexpr int64_t kKiB = 1 << 10;
inline constexpr int64_t kMiB = 1 << 20;
inline constexpr int64_t kGiB = 1 << 30;

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// Formats a size as the vendors do, such as "1.50 GiB".
inline std::string FormatBytes(int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (bytes <= kKiB) return absl::StrFormat("%d bytes", bytes);
  if (bytes <= kMiB) return absl::StrFormat("%.2f KiB", value / kKiB);
  if (bytes <= kGiB) return absl::StrFormat("%.2f MiB", value / kMiB);
  return absl::StrFormat("%.2f GiB", value / kGiB);
}

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_BYTES_H_
