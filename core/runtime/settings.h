#ifndef CARDLESS_CORE_RUNTIME_SETTINGS_H_
#define CARDLESS_CORE_RUNTIME_SETTINGS_H_

#include <cstdint>
#include <cstdlib>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/plugin/abi.h"
#include "sim/allocator_options.h"
#include "sim/chip.h"
#include "sim/vendor.h"

namespace cardless::runtime {

enum class Rules : uint8_t { kEnforce, kReport, kOff };

struct Settings {
  const sim::Chip* chip;
  int devices;  // The number of visible devices.
  int64_t memory_bytes;
  CardlessFeatures isa;
  bool fallback_is_error;
  bool launches_block;
  bool waits_block;  // Whether a collective's wait() holds up the host.
  bool has_watchdog;
  Rules rules;
  bool sanitizes = false;
  bool is_dry_run;
  int64_t small_bytes;  // The largest tensor that a dry run computes.
  bool summarizes;
  // The vendor's own variables set these three, and its rules read them.
  bool saturates = false;
  bool lack_is_error = false;  // An op that the card lacks does not fall back.
  bool has_compact_errors = false;
  sim::AllocatorOptions allocator;
};

using Environment = absl::FunctionRef<const char*(const char* name)>;

// Case and surrounding spaces do not matter, and empty is the same as unset. An
// error names the variable and what it accepts.
absl::StatusOr<Settings> ReadSettings(const sim::Vendor& vendor,
                                      Environment environment = std::getenv);

// This never fails, because libraries ask while they are imported. With bad
// settings it gives the default, so that the program goes on to the error and
// does not silently choose the CPU.
int CountDevices(const sim::Vendor& vendor,
                 Environment environment = std::getenv);

}  // namespace cardless::runtime

#endif  // CARDLESS_CORE_RUNTIME_SETTINGS_H_
