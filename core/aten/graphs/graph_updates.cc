#include "core/aten/graphs/graph_updates.h"

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"

namespace cardless::aten {
namespace {

using Gate = std::shared_ptr<sim::Signal>;

constexpr std::chrono::seconds kLongestWait(30);

// It guards ClosedGates(), each group's recording, and the members of each
// event. It is never held during a call of the scheduler.
std::mutex mutex;

// The waits whose event is not recorded yet, and when each began.
auto& ClosedGates() {
  static absl::NoDestructor<std::map<Gate, sim::Clock::time_point>> gates;
  return *gates;
}

GraphCapture& CaptureOf(const sim::Stream& stream) {
  GraphCapture* capture = GraphCapture::Of(stream);
  TORCH_CHECK(capture != nullptr,
              "A task group needs a stream that is being captured.");
  return *capture;
}

// This kernel does nothing. Its launch shows the operands to the tools, while a
// LateKernel does the work.
struct Bystander final : sim::Kernel {
  absl::Status Run(const sim::Launch&, sim::ThreadPool&) const override {
    return absl::OkStatus();
  }
  bool is_repeatable() const override { return false; }
};

struct Opener final : sim::Kernel {
  absl::Status Run(const sim::Launch&, sim::ThreadPool&) const override {
    for (const Gate& gate : gates) Runtime().scheduler().Fire(*gate);
    return absl::OkStatus();
  }

  std::vector<Gate> gates;
};

}  // namespace

// Runs the task group's launches as they are when the stream gets there, after
// any update.
class TaskGroup::LateKernel final : public sim::Kernel {
 public:
  explicit LateKernel(std::shared_ptr<TaskGroup> group)
      : group_(std::move(group)) {}

  absl::Status Run(const sim::Launch& whole,
                   sim::ThreadPool& pool) const override {
    std::unique_lock lock(mutex);
    const std::shared_ptr<const Recording> recording = group_->installed_;
    lock.unlock();
    for (const Recording::Step& step : recording->steps) {
      sim::Launch launch = step.launch;
      launch.device = whole.device;
      launch.stream = whole.stream;
      ABSL_RETURN_IF_ERROR(Runtime().executor().Run({{&launch, 1}, {}}, pool));
    }
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<TaskGroup> group_;
};

class TaskGroup::Installer final : public sim::Kernel {
 public:
  explicit Installer(std::shared_ptr<TaskGroup> group)
      : group_(std::move(group)), recording_(group_->Get()) {}

  absl::Status Run(const sim::Launch&, sim::ThreadPool&) const override {
    const std::scoped_lock lock(mutex);
    group_->installed_.swap(recording_);
    return absl::OkStatus();
  }
  bool is_repeatable() const override { return false; }

 private:
  const std::shared_ptr<TaskGroup> group_;
  // After the run this holds the old recording, which is freed with the launch.
  mutable std::shared_ptr<const Recording> recording_;
};

void TaskGroup::Begin(const sim::Stream& stream) {
  CaptureOf(stream).BeginGroup();
}

std::shared_ptr<TaskGroup> TaskGroup::End(const sim::Stream& stream) {
  GraphCapture& capture = CaptureOf(stream);
  auto group = std::make_shared<TaskGroup>();
  group->pool_ = capture.pool();
  group->Set(capture.TakeGroup());
  group->installed_ = group->Get();
  capture.Add(stream, {.action = [group](Replaying& replaying) {
                group->Replay(replaying);
              }});
  return group;
}

void TaskGroup::BeginUpdate(sim::Stream& stream) {
  TORCH_CHECK(!update_, "An update of this task group has begun already.");
  update_.emplace(stream, pool_, CaptureMode::kRelaxed);
  update_stream_ = &stream;
}

void TaskGroup::EndUpdate() {
  TORCH_CHECK(update_.has_value(), "No update of this task group has begun.");
  absl::Cleanup end = [&] { update_.reset(); };
  Recording recording = update_->Finish();
  std::move(end).Invoke();  // The capture must not take the launch below.
  // Queued launches may still use the memory of the group's old recording.
  Runtime().scheduler().KeepUntilDrained(Get());
  Set(std::move(recording));
  Submit(*update_stream_,
         {.op = "task_update",
          .kernel = std::make_shared<Installer>(shared_from_this())});
}

void TaskGroup::Set(Recording recording) {
  for (const Recording::Step& step : recording.steps) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        !step.action && !step.launch.philox && !step.launch.awaits,
        "In cardless a task group holds only ops that draw no random numbers.");
  }
  auto kept = std::make_shared<const Recording>(std::move(recording));
  const std::scoped_lock lock(mutex);
  recording_.swap(kept);
}

std::shared_ptr<const Recording> TaskGroup::Get() const {
  const std::scoped_lock lock(mutex);
  return recording_;
}

void TaskGroup::Replay(Replaying& replaying) {
  // A dry run screens only the launches that it sees queued.
  const bool is_late = replaying.awaits_host && Runtime().dry_run() == nullptr;
  const std::shared_ptr<const Recording> recording = Get();
  for (const Recording::Step& step : recording->steps) {
    sim::Launch launch = step.launch;
    std::optional<Staging> untimed;
    if (is_late) {
      launch.kernel = std::make_shared<Bystander>();
      // The sanitizer would protect the pinned pages, and the LateKernel would
      // fault on them.
      if (launch.keepalive != nullptr) launch.operands.clear();
      untimed.emplace();
    }
    Submit(replaying.stream, std::move(launch));
  }
  if (!is_late) return;
  // Fusion moves no launch across one that fires a signal.
  Submit(replaying.stream,
         {.op = "task_group",
          .kernel = std::make_shared<LateKernel>(shared_from_this()),
          .fires = std::make_shared<sim::Signal>()});
}

absl::Status ExternalEvent::EndForlornWaits() {
  std::vector<Gate> forlorn;
  {
    const std::scoped_lock lock(mutex);
    for (const auto& [gate, since] : ClosedGates()) {
      if (sim::Clock::now() > since + kLongestWait) forlorn.push_back(gate);
    }
    for (const Gate& gate : forlorn) ClosedGates().erase(gate);
  }
  if (forlorn.empty()) return absl::OkStatus();
  for (const Gate& gate : forlorn) Runtime().scheduler().Fire(*gate);
  return absl::DeadlineExceededError(absl::StrCat(
      "A stream has waited ", kLongestWait.count(),
      " s for an ExternalEvent that nobody records, where the card would hang. "
      "Each replay of a graph with task groups needs an update."));
}

void ExternalEvent::Record(sim::Stream& stream) {
  NowOrAtReplay(stream, &ExternalEvent::RecordNow);
}

void ExternalEvent::Wait(sim::Stream& stream) {
  NowOrAtReplay(stream, &ExternalEvent::WaitNow);
}

void ExternalEvent::Reset(sim::Stream& stream) {
  NowOrAtReplay(stream, &ExternalEvent::ResetNow);
}

void ExternalEvent::NowOrAtReplay(sim::Stream& stream, Action action) {
  if (GraphCapture* capture = GraphCapture::Of(stream)) {
    return capture->Add(
        stream, {.action = std::bind_front(action, shared_from_this())});
  }
  Replaying now = {stream};
  (this->*action)(now);
}

void ExternalEvent::RecordNow(Replaying& replaying) {
  Gate recorded = Runtime().scheduler().Record(replaying.stream);
  const auto opener = std::make_shared<Opener>();
  {
    const std::scoped_lock lock(mutex);
    for (; !gates_.empty() && recorded != nullptr; gates_.pop_front()) {
      if (gates_.front() == nullptr) {
        recorded = nullptr;
      } else if (ClosedGates().erase(gates_.front()) > 0) {
        opener->gates.push_back(gates_.front());
      }
    }
    recorded_ = recorded;
  }
  Submit(replaying.stream, {.op = "record", .kernel = opener});
}

void ExternalEvent::WaitNow(Replaying& replaying) {
  std::unique_lock lock(mutex);
  Gate signal = recorded_;
  if (signal == nullptr) {
    signal = gates_.emplace_back(std::make_shared<sim::Signal>());
    ClosedGates()[signal] = sim::Clock::now();
    replaying.awaits_host = true;
  }
  lock.unlock();
  Runtime().scheduler().Await(replaying.stream, signal);
}

void ExternalEvent::ResetNow(Replaying&) {
  const std::scoped_lock lock(mutex);
  recorded_ = nullptr;
  if (!gates_.empty() && gates_.back() != nullptr) gates_.emplace_back();
}

}  // namespace cardless::aten
