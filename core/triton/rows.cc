#include "core/triton/rows.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace cardless::triton {
namespace {

// Returns the last range that begins at or before `address`, or an empty one.
AddressRange RangeBefore(const std::vector<AddressRange>& ranges,
                         uintptr_t address) {
  const auto after =
      std::ranges::upper_bound(ranges, address, {}, &AddressRange::begin);
  return after == ranges.begin() ? AddressRange() : *std::prev(after);
}

uintptr_t Distance(AddressRange range, uintptr_t address) {
  return address < range.begin ? range.begin - address
                               : address - std::min(address, range.end);
}

}  // namespace

AddressRange FindBounds(const Call& call, const Origins& origins,
                        uintptr_t address) {
  for (const int origin : origins) {
    const AddressRange range = origin == kAnywhere
                                   ? RangeBefore(call.reachable, address)
                                   : call.arguments[origin].storage;
    if (range.Contains(address)) return range;
  }
  return {};
}

std::string DescribeStray(const Frame& frame, const Origins& origins,
                          uintptr_t address, int element_bytes) {
  const Call& call = frame.call;
  if (origins.empty() || std::ranges::count(origins, kAnywhere) > 0) {
    constexpr uintptr_t kNear = 1 << 20;
    const AddressRange before = RangeBefore(call.reachable, address);
    if (before.begin == 0 || Distance(before, address) > kNear)
      return absl::StrFormat(
          "the address %#x, which is in no tensor on the device", address);
    return absl::StrFormat(
        "byte %d of a tensor of %d bytes, through a computed address",
        address - before.begin, before.end - before.begin);
  }
  const int nearest = std::ranges::min(origins, {}, [&](int origin) {
    return Distance(call.arguments[origin].storage, address);
  });
  const auto& [pointer, storage] = call.arguments[nearest];
  const auto index_of = [&](uintptr_t byte) {
    return static_cast<int64_t>(byte - pointer) / element_bytes;
  };
  return absl::StrFormat("element %d of `%s`, %s", index_of(address),
                         frame.description.parameters[nearest].name,
                         storage.begin == storage.end
                             ? "which has no memory"
                             : absl::StrCat("whose storage has the elements ",
                                            index_of(storage.begin), " to ",
                                            index_of(storage.end) - 1));
}

}  // namespace cardless::triton
