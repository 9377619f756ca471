#include "sim/thread_pool.h"

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace cardless::sim {
namespace {

TEST(ThreadPoolTest, RunsEachTaskOnce) {
  ThreadPool pool;
  for (int round = 0; round < 500; ++round) {
    std::vector<int> runs(round % 17);
    pool.ParallelFor(1 + round % 4, std::ssize(runs),
                     [&](int64_t i) { ++runs[i]; });
    ASSERT_THAT(runs, testing::Each(1));
  }
}

TEST(ThreadPoolTest, RunsTasksAtTheSameTime) {
  ThreadPool pool;
  std::atomic<int> arrived = 0;
  pool.ParallelFor(3, 3, [&](int64_t) {
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
  });
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadPoolTest, KeepsToTheThreadCountAfterItShrinks) {
  ThreadPool pool;
  pool.ParallelFor(6, 6, [](int64_t) {});
  std::mutex mutex;
  std::set<std::thread::id> threads;
  pool.ParallelFor(2, 2000, [&](int64_t) {
    std::this_thread::yield();
    const std::scoped_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
  });
  EXPECT_LE(threads.size(), 2);
}

TEST(ThreadPoolTest, NestedLoopsStayOnTheirThread) {
  ThreadPool pool;
  std::atomic<int> stayed = 0;
  pool.ParallelFor(2, 4, [&](int64_t) {
    const auto outer = std::this_thread::get_id();
    pool.ParallelFor(2, 5, [&](int64_t) {
      if (std::this_thread::get_id() == outer) ++stayed;
    });
  });
  EXPECT_EQ(stayed, 20);
}

}  // namespace
}  // namespace cardless::sim
