#include "sim/allocator.h"

#include <sys/mman.h>

#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sim/bytes.h"
#include "sim/machine.h"

namespace cardless::sim {
namespace {

class AllocatorTest : public testing::Test {
 protected:
  Block* Allocate(int64_t bytes, int stream = 0) {
    return allocator_.Allocate(bytes, device_.stream(stream)).value();
  }
  int64_t reserved() const {
    return allocator_.stats().current(MemoryStats::kReservedBytes);
  }

  Machine machine_{2, 128 * kMiB};
  Device& device_ = machine_.device(0);
  Allocator& allocator_ = device_.allocator();
};

TEST_F(AllocatorTest, RoundsAsTheCardDoes) {
  std::vector<Block*> blocks = {Allocate(1)};
  EXPECT_EQ(blocks[0]->size(), 512);
  EXPECT_EQ(reserved(), 2 * kMiB);
  blocks.push_back(Allocate(kMiB + 1));
  EXPECT_EQ(reserved(), 22 * kMiB);
  blocks.push_back(Allocate(21 * kMiB));
  EXPECT_EQ(reserved(), 44 * kMiB);
  EXPECT_EQ(machine_.device(1).allocator().stats().current(
                MemoryStats::kReservedBytes),
            0);
  for (Block* block : blocks) allocator_.Free(block);
}

TEST_F(AllocatorTest, ReusesAnAddressOnItsOwnStreamUnderANewId) {
  Block* block = Allocate(1000);
  const std::byte* address = block->data();
  const AllocationId id = block->id();
  allocator_.Free(block);

  Block* elsewhere = Allocate(1000, /*stream=*/1);
  EXPECT_NE(elsewhere->data(), address);
  Block* again = Allocate(1000);
  EXPECT_EQ(again->data(), address);
  EXPECT_NE(again->id(), id);
  allocator_.Free(elsewhere);
  allocator_.Free(again);
}

TEST_F(AllocatorTest, ABlockWaitsForTheOtherStreamThatUsesIt) {
  auto gate = std::make_shared<Signal>();
  machine_.scheduler().Await(device_.stream(1), gate);
  Block* block = Allocate(kMiB);
  const std::byte* address = block->data();
  allocator_.RecordUse(block, device_.stream(1));
  allocator_.Free(block);

  Block* early = Allocate(kMiB);
  EXPECT_NE(early->data(), address);
  EXPECT_EQ(allocator_.stats().current(MemoryStats::kActiveBytes), 2 * kMiB);
  machine_.scheduler().Fire(*gate);
  ASSERT_TRUE(machine_.scheduler().SynchronizeDevice(0).ok());
  Block* late = Allocate(kMiB);
  EXPECT_EQ(late->data(), address);
  allocator_.Free(early);
  allocator_.Free(late);
}

TEST_F(AllocatorTest, GivesTheCacheBackBeforeItRunsOut) {
  allocator_.Free(Allocate(100 * kMiB, /*stream=*/1));
  Block* block = Allocate(120 * kMiB);
  for (const int64_t bytes : {30 * kMiB, INT64_MAX}) {
    const absl::Status status =
        allocator_.Allocate(bytes, device_.stream(0)).status();
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_THAT(status.message(), testing::HasSubstr("128.00 MiB total"));
  }
  allocator_.Free(block);
  allocator_.Free(Allocate(30 * kMiB));
}

TEST_F(AllocatorTest, TouchesNoPage) {
  Block* block = Allocate(64 * kMiB);
  std::vector<unsigned char> resident(64 * kMiB / 4096);
  ASSERT_EQ(mincore(block->data(), 64 * kMiB, resident.data()), 0);
  EXPECT_THAT(resident, testing::Each(0));
  allocator_.Free(block);
}

TEST_F(AllocatorTest, RefusesBadOptions) {
  for (const char* text :
       {"expandable", "expandable_segments:1", "max_split_size_mb:20",
        "roundup_power2_divisions:[1:3]", "roundup_power2_divisions:[",
        "max_split_size_mb:30,large_segment_size_mb:50",
        "garbage_collection_threshold:nan"}) {
    EXPECT_FALSE(AllocatorOptions::Parse(text, {}).ok()) << text;
  }
}

TEST_F(AllocatorTest, RoundsInStepsAndSparesLargeBlocks) {
  allocator_.SetOptions(*AllocatorOptions::Parse(
      " roundup_power2_divisions:[1:4,>:1], MAX_SPLIT_SIZE_MB: 30,", {}));
  EXPECT_EQ(Allocate(65537)->size(), 81920);
  allocator_.Free(Allocate(60 * kMiB));
  Allocate(12 * kMiB);
  EXPECT_EQ(reserved(), (2 + 60 + 12) * kMiB);
}

TEST_F(AllocatorTest, RoundsInStepsOnlyNearTheListedSizes) {
  allocator_.SetOptions(
      *AllocatorOptions::Parse("roundup_power2_divisions:[1:1,8:2]", {}));
  EXPECT_EQ(Allocate(5 * kMiB)->size(), 5 * kMiB);
  EXPECT_EQ(Allocate(9 * kMiB)->size(), 12 * kMiB);
}

TEST_F(AllocatorTest, TheLargeSegmentsSizeComesFirst) {
  allocator_.SetOptions(*AllocatorOptions::Parse(
      "expandable_segments:True,large_segment_size_mb:40,segment_size_mb:30",
      {}));
  Allocate(5 * kMiB);
  EXPECT_EQ(reserved(), 40 * kMiB);
}

class AnySegmentsTest : public AllocatorTest,
                        public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(Expandable, AnySegmentsTest, testing::Bool());

TEST_P(AnySegmentsTest, RandomBlocksNeverOverlapAndAllMergeBack) {
  allocator_.SetOptions({.expandable = GetParam()});
  std::mt19937 random(1);
  std::map<std::byte*, Block*> live;
  for (int step = 0; step < 20000; ++step) {
    if (step % 97 == 0) allocator_.EmptyCache();
    if (live.size() > random() % 40) {
      const auto victim =
          std::next(live.begin(), static_cast<int64_t>(random() % live.size()));
      allocator_.Free(victim->second);
      live.erase(victim);
      continue;
    }
    Block* block = Allocate(static_cast<int64_t>(random() >> (11 + step % 12)));
    const auto [at, fresh] = live.emplace(block->data(), block);
    ASSERT_TRUE(fresh);
    if (at != live.begin()) {
      const Block* before = std::prev(at)->second;
      ASSERT_LE(before->data() + before->size(), block->data());
    }
    if (std::next(at) != live.end()) {
      ASSERT_LE(block->data() + block->size(), std::next(at)->first);
    }
  }
  for (const auto& [data, block] : live) allocator_.Free(block);
  allocator_.EmptyCache();
  EXPECT_EQ(allocator_.stats().current(MemoryStats::kAllocatedBytes), 0);
  EXPECT_EQ(allocator_.stats().current(MemoryStats::kSplitBytes), 0);
  EXPECT_EQ(reserved(), 0);
}

}  // namespace
}  // namespace cardless::sim
