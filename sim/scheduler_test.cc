#include "sim/scheduler.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sim/thread_pool.h"

namespace cardless::sim {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FunctionKernel : public Kernel {
 public:
  explicit FunctionKernel(std::function<absl::Status()> body)
      : body_(std::move(body)) {}
  absl::Status Run(const Launch&, ThreadPool&) const override {
    return body_();
  }

 private:
  std::function<absl::Status()> body_;
};

Launch Doing(const std::function<void()>& body) {
  return {.op = "test", .kernel = std::make_shared<FunctionKernel>([body] {
                          body();
                          return absl::OkStatus();
                        })};
}

void SpinUntil(const std::function<bool()>& done) {
  while (!done()) std::this_thread::yield();
}

class SchedulerTest : public testing::Test {
 protected:
  void Submit(Stream& stream, const std::function<void()>& body) {
    ASSERT_TRUE(scheduler_.Submit(stream, Doing(body)).ok());
  }
  void Synchronize(Stream& stream) {
    ASSERT_TRUE(scheduler_.Synchronize(stream).ok());
  }
  std::shared_ptr<Signal> Hold(Stream& stream) {
    auto gate = std::make_shared<Signal>();
    scheduler_.Await(stream, gate);
    return gate;
  }

  Scheduler scheduler_;
  Stream& first_ = scheduler_.NewStream(0);
  Stream& second_ = scheduler_.NewStream(0);
  Stream& other_device_ = scheduler_.NewStream(1);
};

TEST_F(SchedulerTest, RunsInOrderThroughAFullQueue) {
  std::vector<int> expected(3 * Scheduler::kQueueCapacity);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<int> order;
  for (const int i : expected) {
    Submit(first_, [&order, i] { order.push_back(i); });
    ASSERT_LT(first_.submitted() - first_.completed(),
              2 * Scheduler::kQueueCapacity);
  }
  Synchronize(first_);
  EXPECT_EQ(order, expected);
}

TEST_F(SchedulerTest, EventsBetweenLaunchesDoNotHideAFullQueue) {
  for (uint64_t i = 0; i < 3 * Scheduler::kQueueCapacity; ++i) {
    Submit(first_,
           [] { std::this_thread::sleep_for(std::chrono::microseconds(1)); });
    scheduler_.Record(first_);
    ASSERT_LT(first_.submitted() - first_.completed(),
              2 * Scheduler::kQueueCapacity);
  }
}

TEST_F(SchedulerTest, QueuedCopiesKeepLittleHostMemory) {
  const auto memory = std::make_shared<int>();
  for (int i = 0; i < 100; ++i) {
    Launch copy = Doing(
        [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    copy.operands.assign(2, {.element_bytes = 1, .sizes = {int64_t{32} << 20}});
    copy.keepalive = memory;
    ASSERT_TRUE(scheduler_.Submit(first_, std::move(copy)).ok());
    ASSERT_LE(memory.use_count(), 5);
  }
}

TEST_F(SchedulerTest, ATaskWithoutMemoryFailsOnlyItsLaunch) {
  struct Greedy : Kernel {
    absl::Status Run(const Launch&, ThreadPool& pool) const override {
      pool.ParallelFor(4, 64, [](int64_t) { throw std::bad_alloc(); });
      return absl::OkStatus();
    }
  };
  bool ran = false;
  ASSERT_TRUE(
      scheduler_.Submit(first_, {.kernel = std::make_shared<Greedy>()}).ok());
  Submit(first_, [&] { ran = true; });
  EXPECT_THAT(scheduler_.Synchronize(first_).message(),
              HasSubstr("The host is out of memory"));
  EXPECT_TRUE(ran);
}

TEST_F(SchedulerTest, WorkRunsBesideTheHostWithoutAWait) {
  std::atomic<int> stage = 0;
  // Long enough for the worker to fall asleep.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  Submit(first_, [&] {
    stage = 1;
    SpinUntil([&] { return stage == 2; });
  });
  SpinUntil([&] { return stage == 1; });
  EXPECT_FALSE(first_.idle());
  stage = 2;
  SpinUntil([&] { return first_.idle(); });
}

TEST_F(SchedulerTest, AHeldStreamStopsNoOther) {
  const auto gate = Hold(first_);
  std::vector<std::string> order;
  Submit(first_, [&] { order.emplace_back("held"); });
  Submit(second_, [&] { order.emplace_back("free"); });
  Synchronize(second_);
  EXPECT_THAT(order, ElementsAre("free"));
  scheduler_.Fire(*gate);
  Synchronize(first_);
  EXPECT_THAT(order, ElementsAre("free", "held"));
}

TEST_F(SchedulerTest, SignalsOrderStreamsAcrossDevices) {
  std::vector<int> order;
  for (int i = 0; i < 600; i += 2) {
    Submit(first_, [&order, i] { order.push_back(i); });
    scheduler_.Await(other_device_, scheduler_.Record(first_));
    Submit(other_device_, [&order, i] { order.push_back(i + 1); });
    scheduler_.Await(first_, scheduler_.Record(other_device_));
  }
  ASSERT_TRUE(scheduler_.SynchronizeDevice(1).ok());
  EXPECT_EQ(order.size(), 600);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST_F(SchedulerTest, ASignalTellsWhenItsStreamGotThere) {
  const auto start = scheduler_.Record(first_);
  const auto pause = std::chrono::milliseconds(2);
  Submit(first_, [&] { std::this_thread::sleep_for(pause); });
  const auto end = scheduler_.Record(first_);
  const auto gate = Hold(first_);
  ASSERT_TRUE(scheduler_.Synchronize(*end).ok());
  EXPECT_GE(end->time() - start->time(), pause);
  EXPECT_FALSE(first_.idle());
}

TEST_F(SchedulerTest, AnErrorSurfacesOnceOnItsDeviceAndNamesItsOp) {
  auto failing = std::make_shared<FunctionKernel>(
      [] { return absl::OutOfRangeError("index 7"); });
  ASSERT_TRUE(
      scheduler_.Submit(first_, {.op = "aten::bad", .kernel = failing}).ok());
  bool went_on = false;
  Submit(first_, [&] { went_on = true; });
  Synchronize(other_device_);
  const absl::Status status = scheduler_.Synchronize(first_);
  EXPECT_TRUE(absl::IsOutOfRange(status));
  EXPECT_THAT(status.message(), HasSubstr("aten::bad"));
  EXPECT_THAT(status.message(), HasSubstr("index 7"));
  EXPECT_TRUE(went_on);
  Synchronize(first_);
}

Launch Failing(Owner owner, const char* message) {
  return {.op = "bad",
          .kernel = std::make_shared<FunctionKernel>(
              [message] { return absl::OutOfRangeError(message); }),
          .owner = owner};
}

TEST(SchedulerHooksTest, AWaitReturnsOnlyTheErrorsThatItsThreadReceives) {
  static Owner waiter = kFirstOwner;
  Scheduler scheduler(
      {.receives = [](Owner owner) { return owner == waiter; }});
  Stream& stream = scheduler.NewStream(0);
  ASSERT_TRUE(scheduler.Submit(stream, Failing(waiter + 1, "first")).ok());
  ASSERT_TRUE(scheduler.Submit(stream, Failing(waiter + 1, "second")).ok());
  EXPECT_TRUE(scheduler.Synchronize(stream).ok());
  ++waiter;
  EXPECT_EQ(scheduler.Synchronize(stream).message(),
            "bad failed: first\nAfter that, bad failed: second");
  EXPECT_EQ(scheduler.errors().Describe(), "");
}

TEST_F(SchedulerTest, DrainRunsWhatItCanAndAbandonsAParkedStream) {
  const auto gate = Hold(first_);
  ASSERT_TRUE(scheduler_.Submit(first_, Failing(kFirstOwner, "held")).ok());
  ASSERT_TRUE(
      scheduler_.Submit(other_device_, Failing(kFirstOwner, "free")).ok());
  ASSERT_TRUE(scheduler_.Drain({.abandons = true}).ok());
  EXPECT_EQ(scheduler_.errors().Describe(), "bad failed: free");
  scheduler_.Fire(*gate);
  Synchronize(first_);
  EXPECT_THAT(scheduler_.errors().Describe(), HasSubstr("held"));
}

TEST_F(SchedulerTest, InspectShowsNumberedLaunches) {
  const auto gate = Hold(second_);
  Submit(second_, [] {});
  std::vector<std::string> seen;
  scheduler_.Inspect(second_, [&](const Launch& launch) {
    EXPECT_EQ(launch.stream, 1);
    EXPECT_EQ(launch.sequence, seen.size() + 1);
    seen.emplace_back(launch.op);
  });
  EXPECT_THAT(seen, ElementsAre("wait", "test"));
}

TEST_F(SchedulerTest, KeepsAResourceForQueuedWork) {
  const auto gate = Hold(first_);
  auto resource = std::make_shared<int>();
  const std::weak_ptr<int> watcher = resource;
  scheduler_.KeepUntilDrained(std::exchange(resource, nullptr));
  EXPECT_FALSE(watcher.expired());
  scheduler_.Fire(*gate);
  Synchronize(first_);
  EXPECT_TRUE(watcher.expired());
}

TEST_F(SchedulerTest, ManyThreadsSubmitAndWaitButOneLaunchRunsAtATime) {
  int total = 0;
  std::vector<std::thread> hosts;
  for (Stream* stream : {&first_, &first_, &second_, &other_device_}) {
    hosts.emplace_back([&, stream] {
      for (int i = 0; i < 2000; ++i) {
        Launch launch = Doing([&] { ++total; });
        // Some look long, and so are left to the worker.
        if (i % 7 == 0) launch.operands.push_back({.sizes = {1 << 30}});
        const absl::Status status =
            i % 5 == 4 ? scheduler_.RunNow(*stream, std::move(launch))
                       : scheduler_.Submit(*stream, std::move(launch));
        EXPECT_TRUE(status.ok());
      }
    });
  }
  for (std::thread& host : hosts) host.join();
  EXPECT_EQ(total, 8000);
}

TEST(SchedulerHooksTest, APollEndsAWaitAndTheQueueSurvives) {
  Scheduler scheduler({.poll = [] { return absl::CancelledError("Ctrl-C"); }});
  Stream& stream = scheduler.NewStream(0);
  auto gate = std::make_shared<Signal>();
  scheduler.Await(stream, gate);
  EXPECT_TRUE(absl::IsCancelled(scheduler.Synchronize(stream)));
  scheduler.Fire(*gate);
  SpinUntil([&] { return stream.idle(); });
}

}  // namespace
}  // namespace cardless::sim
