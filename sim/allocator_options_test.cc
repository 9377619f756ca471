#include "sim/allocator_options.h"

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "gtest/gtest.h"
#include "sim/bytes.h"
#include "sim/fuzzing.h"
#include "sim/machine.h"
#include "sim/vendor.h"

namespace cardless::sim {
namespace {

void ExpectToServe(const AllocatorOptions& options) {
  Scheduler scheduler;
  Allocator allocator(scheduler, 0, kGiB);
  allocator.SetOptions(options);
  Stream& stream = scheduler.NewStream(0);
  for (const int64_t bytes : {int64_t{1}, 3 * kMiB + 1, 300 * kMiB + 7}) {
    const auto block = allocator.Allocate(bytes, stream);
    if (absl::IsResourceExhausted(block.status())) continue;
    EXPECT_GE(block.value()->size(), bytes);
    allocator.Free(*block);
  }
  allocator.EmptyCache();
  EXPECT_EQ(allocator.stats().current(MemoryStats::kReservedBytes), 0);
}

TEST(AllocatorOptionsTest, FuzzedTextIsRefusedOrWorks) {
  int accepted = 0;
  Fuzz({"expandable_segments:True,segment_size_mb:40",
        "max_split_size_mb:128, garbage_collection_threshold:0.6",
        "roundup_power2_divisions:[256:1,1024:4,>:8],page_size:1g",
        "roundup_power2_divisions:4,large_segment_size_mb:64",
        "per_process_memory_fraction:0.5,max_non_split_rounding_mb:20",
        "backend:native,pinned_num_register_threads:8"},
       10000, [&](const std::string& text) {
         SCOPED_TRACE(text);
         for (const Vendor* vendor : Vendors()) {
           const auto options =
               AllocatorOptions::Parse(text, {.vendor = vendor});
           if (absl::IsInvalidArgument(options.status())) continue;
           ExpectToServe(options.value());
           ++accepted;
         }
       });
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace cardless::sim
