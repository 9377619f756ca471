#ifndef CARDLESS_SIM_ALLOCATOR_OPTIONS_H_
#define CARDLESS_SIM_ALLOCATOR_OPTIONS_H_

#include <cstdint>
#include <limits>
#include <map>
#include <string_view>

#include "absl/status/statusor.h"
#include "sim/bytes.h"

namespace cardless::sim {

struct Vendor;
// The vendor that a process has unless it chooses another.
const Vendor& DefaultVendor();

struct AllocatorOptions {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
  static constexpr int64_t kUsualSegment = 20 * kMiB;

  // Gives `base` with the options in `text`, which has the syntax of the
  // vendor's environment variable.
  static absl::StatusOr<AllocatorOptions> Parse(std::string_view text,
                                                AllocatorOptions base);

  // What an expandable segment grows by.
  int64_t expandable_page() const {
    return large_segment != kUsualSegment ? large_segment : segment;
  }

  // The vendor decides which keys there are, and words the out-of-memory error.
  const Vendor* vendor = &DefaultVendor();
  bool caches = true;
  // Each stream then has one segment of address space, which gains and loses
  // pages.
  bool expandable = false;
  int64_t segment = kUsualSegment;
  int64_t large_segment = kUsualSegment;
  // Blocks this large are not split, and serve only requests about their size.
  int64_t max_split = kUnlimited;
  int64_t max_unsplit_waste = 20 * kMiB;
  // The share of the card that the process may reserve.
  double fraction = 1;
  // Past this share of the allowed memory, the cache is given back before more
  // is reserved.
  double collection_threshold = 1;
  // Sizes between two powers of two are rounded up to one of so many steps.
  // Each key is the size below which its count holds.
  std::map<int64_t, int64_t> rounding_steps;
};

// One key of the allocator's configuration, and the values that it accepts.
struct AllocatorKey {
  enum class Kind : uint8_t {
    kFlag,
    kCount,
    kMebibytes,
    kShare,
    kWord,
    kSteps
  };

  std::string_view name;
  Kind kind;
  // The bounds of a count, or of a size in MiB.
  int64_t least = 0;
  int64_t most = int64_t{1} << 30;
  std::string_view word;  // The only value of a kWord.
  // The option that receives the value. A key with none is only checked.
  bool AllocatorOptions::* flag = nullptr;
  int64_t AllocatorOptions::* bytes = nullptr;
  double AllocatorOptions::* share = nullptr;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_ALLOCATOR_OPTIONS_H_
