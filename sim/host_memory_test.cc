#include "sim/host_memory.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sim/bytes.h"
#include "sim/pages.h"
#include "sim/scheduler.h"

namespace cardless::sim {
namespace {

class HostBytesLeftTest : public testing::Test {
 protected:
  HostBytesLeftTest() {
    Write("/proc/meminfo", "MemAvailable: 900 kB\nSwapFree: 0 kB\n");
  }
  ~HostBytesLeftTest() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  const std::string root_ = testing::TempDir() + "host";
};

TEST_F(HostBytesLeftTest, CountsSwap) {
  Write("/proc/meminfo", "MemAvailable: 900 kB\nSwapFree: 100 kB\n");
  EXPECT_EQ(HostBytesLeft(root_), 1000 * kKiB);
}

TEST_F(HostBytesLeftTest, TakesTheTightestControlGroup) {
  Write("/proc/self/cgroup", "0::/outer/inner\n");
  Write("/sys/fs/cgroup/outer/inner/memory.max", "max\n");
  EXPECT_EQ(HostBytesLeft(root_), 900 * kKiB);
  Write("/sys/fs/cgroup/outer/memory.max", "5000\n");
  Write("/sys/fs/cgroup/outer/memory.stat", "anon 1000\nfile 3000\nshmem 5\n");
  EXPECT_EQ(HostBytesLeft(root_), 3995);
}

TEST_F(HostBytesLeftTest, FindsAContainersGroupAtTheRoot) {
  Write("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1234\n");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  Write("/sys/fs/cgroup/memory/memory.stat", "total_rss 2000\n");
  EXPECT_EQ(HostBytesLeft(root_), 3000);
}

class HostBudgetTest : public testing::Test {
 protected:
  HostBudgetTest() {
    left_ = 192 * kMiB;  // Of which 128 MiB are held back.
    questions_ = 0;
  }

  absl::Status Admit(int64_t offset, int64_t bytes) {
    return budget_.Admit(stream_, {.op = "fill",
                                   .operands = {{.access = Access::kWrite,
                                                 .element_bytes = 1,
                                                 .data = pages_.get() + offset,
                                                 .sizes = {bytes},
                                                 .strides = {1}}}});
  }

  // Keeps the stream busy until the signal is fired.
  std::shared_ptr<Signal> Hold() {
    auto gate = std::make_shared<Signal>();
    scheduler_.Await(stream_, gate);
    return gate;
  }

  static inline int64_t left_;
  static inline int questions_;
  HostBudget budget_{[] {
    ++questions_;
    return left_;
  }};
  Scheduler scheduler_;
  Stream& stream_ = scheduler_.NewStream(0);
  const std::shared_ptr<std::byte> pages_ = MapPages(kGiB);
};

TEST_F(HostBudgetTest, AddsUpTheQueuedWrites) {
  for (int i = 0; i < 64; ++i) ASSERT_TRUE(Admit(i * kMiB, kMiB).ok());
  EXPECT_THAT(Admit(64 * kMiB, kMiB).message(),
              testing::HasSubstr("would write 65.00 MiB more"));
}

TEST_F(HostBudgetTest, CountsEachPageOnce) {
  for (int i = 0; i < 32; ++i) EXPECT_TRUE(Admit(i * kMiB, 32 * kMiB).ok());
}

TEST_F(HostBudgetTest, PagesThatAreThereCostNothing) {
  EXPECT_TRUE(absl::IsResourceExhausted(Admit(0, 80 * kMiB)));
  std::memset(pages_.get(), 1, 20 * kMiB);
  EXPECT_TRUE(Admit(0, 80 * kMiB).ok());
}

TEST_F(HostBudgetTest, AsksBeforeAChainOfWritesAndNotWithinIt) {
  left_ = 64 * kGiB;
  for (const int64_t bytes : {16 * kMiB, 160 * kMiB, kGiB}) {
    for (int chain = 0; chain < 20; ++chain) {
      ASSERT_TRUE(Admit(0, bytes).ok());
      const int before = questions_;
      const std::shared_ptr<Signal> gate = Hold();
      for (int i = 0; i < 6; ++i) ASSERT_TRUE(Admit(0, bytes).ok());
      ASSERT_EQ(questions_, before) << bytes;
      scheduler_.Fire(*gate);
      ASSERT_TRUE(scheduler_.Synchronize(stream_).ok());
    }
  }
}

TEST_F(HostBudgetTest, SmallerWritesDoNotLiveOnALargeOnesCredit) {
  left_ = 64 * kGiB;
  ASSERT_TRUE(Admit(0, kGiB).ok());
  Hold();
  left_ = 0;
  int admitted = 0;
  while (Admit(0, 8 * kMiB).ok()) ++admitted;
  EXPECT_LT(admitted * 8 * kMiB, 2 * kGiB);
}

}  // namespace
}  // namespace cardless::sim
