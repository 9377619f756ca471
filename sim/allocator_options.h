#ifndef CARDLESS_SIM_ALLOCATOR_OPTIONS_H_
#define CARDLESS_SIM_ALLOCATOR_OPTIONS_H_

#include <cstdint>
#include <limits>
#include <map>
#include <string_view>

#include "absl/status/statusor.h"
#include "sim/bytes.h"
#include "sim/vendor.h"

namespace cardless::sim {

struct AllocatorOptions {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
  static constexpr int64_t kUsualSegment = 20 * kMiB;

  // `base` with the options of `text`, which is as the vendor's variable has
  // it.
  static absl::StatusOr<AllocatorOptions> Parse(std::string_view text,
                                                AllocatorOptions base);

  // What an expandable segment grows by.
  int64_t expandable_page() const {
    return large_segment != kUsualSegment ? large_segment : segment;
  }

  // Whose options these are, and in whose words memory runs out.
  const Vendor* vendor = &kAscend;
  bool caches = true;
  // One segment of address space for each stream, which gains and loses pages.
  bool expandable = false;
  int64_t segment = kUsualSegment;
  int64_t large_segment = kUsualSegment;
  // Blocks this large are not split, and serve only requests about their size.
  int64_t max_split = kUnlimited;
  int64_t max_unsplit_waste = 20 * kMiB;
  // The share of the card that the process may reserve.
  double fraction = 1;
  // Past this share of that, the cache is given back before it grows.
  double collection_threshold = 1;
  // Into how many steps sizes are rounded between two powers of two, by the
  // size below which that holds.
  std::map<int64_t, int64_t> rounding_steps;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_ALLOCATOR_OPTIONS_H_
