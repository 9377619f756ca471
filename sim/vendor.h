// Everything in which the core differs between the makers of cards. The core
// never tests which vendor it has: each file in sim/vendors fills in a Vendor.

#ifndef CARDLESS_SIM_VENDOR_H_
#define CARDLESS_SIM_VENDOR_H_

#include <span>
#include <string_view>

#include "sim/allocator_options.h"
#include "sim/chip.h"

namespace cardless::sim {

// An environment variable that is checked, but has no effect on a simulator.
struct IgnoredVariable {
  const char* name;
  std::span<const std::string_view> choices;
};

// The names of the environment variables that the vendor reads. Each is null if
// the vendor has no such variable.
struct VendorVariables {
  const char* visible_devices;  // Never null.
  const char* launch_blocking;  // Never null.
  const char* sanitizer = nullptr;
  const char* disable_fallback = nullptr;
  const char* compact_errors = nullptr;
  // The first asks for infinities and NaNs, and the second forces a chip that
  // has them to saturate instead. A vendor has both or neither.
  const char* enable_infinity = nullptr;
  const char* force_saturation = nullptr;
  std::span<const IgnoredVariable> ignored;
};

// The vendor's error messages, which users' programs and searches match.
struct VendorMessages {
  // These placeholders are replaced: {request}, {device}, {capacity}, {free},
  // {allocated}, {active}, {reserved}, {unallocated}, and {limit}, which is
  // empty unless the process may use only a fraction of the card.
  std::string_view out_of_memory;
  // It follows the error of a launch that failed after its call had returned.
  std::string_view late_error;
  // What a graph capture refuses.
  std::string_view wait_in_capture;
  std::string_view blocking_copy_in_capture;
  std::string_view event_from_outside_capture;
  std::string_view unjoined_stream_in_capture;
};

struct Vendor {
  std::string_view name;         // As CARDLESS_VENDOR spells it.
  std::string_view card;         // In messages and variables, such as "NPU".
  std::string_view collectives;  // The library's name, such as "HCCL".
  bool is_default = false;
  std::span<const Chip> chips;  // The first is the default.
  VendorVariables variables;
  VendorMessages messages;
  // The vendor reads the list of visible devices up to any other character.
  std::string_view device_list_characters;
  // Whether a list of visible devices that is not ascending hides them all.
  bool device_list_must_ascend = false;
  // Whether the native handle of the default stream is null, as in CUDA.
  bool default_stream_is_null = false;
  // The allocator's options beyond those that every vendor has.
  std::span<const AllocatorKey> allocator_keys;
};

// Adds a vendor when its file is linked in. Define one at namespace scope.
struct VendorRegistration {
  explicit VendorRegistration(const Vendor& vendor) noexcept;
};

// All vendors, in the order of their names.
std::span<const Vendor* const> Vendors();
// Null if no vendor has that name.
const Vendor* FindVendor(std::string_view name);

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_VENDOR_H_
