#include "core/aten/capture.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "core/aten/device.h"
#include "core/aten/generator.h"
#include "sim/pages.h"

namespace cardless::aten {
namespace {

std::atomic<bool> any_capture = false;
std::mutex mutex;  // For the list and for all that are on it.

std::vector<GraphCapture*>& Captures() {
  static absl::NoDestructor<std::vector<GraphCapture*>> captures;
  return *captures;
}

GraphCapture* Find(auto is_wanted) {
  if (!any_capture.load(std::memory_order_relaxed)) return nullptr;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find_if(Captures(), is_wanted);
  return found != Captures().end() ? *found : nullptr;
}

// An error in each vendor's words.
struct Refusal {
  const char* ascends;
  const char* musas;
};

constexpr Refusal kCapturedStream = {
    "error code is 107027: Not allow to synchronize captured-stream",
    "operation not permitted when stream is capturing"};
constexpr Refusal kBlockingCopy = {
    "error code is 107030: the current capture mode does not support this "
    "operation",
    "operation not permitted when stream is capturing"};
constexpr Refusal kForeignEvent = {
    "the event wait task has no corresponding event record task",
    "dependency created on uncaptured work in another stream"};
constexpr Refusal kUnjoined = {
    "error code is 107025: capture model contains a stream that was not joined "
    "to the original stream",
    "capturing stream has unjoined work"};

void Require(bool holds, Refusal refusal, const char* explanation) {
  const bool is_ascend = &runtime::Runtime::vendor() == &sim::kAscend;
  TORCH_CHECK(holds, is_ascend ? "NPU function error: " : "MUSA error: ",
              is_ascend ? refusal.ascends : refusal.musas, "\n", explanation);
}

void RequireNoWait(const GraphCapture* capture) {
  Require(capture == nullptr, kCapturedStream,
          "Nothing runs while a graph is captured, so the host cannot wait for "
          "it. item(), printing, an `if` on a tensor, a blocking copy, an op "
          "whose size depends on values and an op that the card runs on the "
          "CPU all wait. Move it out of the capture.");
}

}  // namespace

GraphCapture* GraphCapture::Of(const sim::Stream& stream) {
  return Find(
      [&](GraphCapture* each) { return each->streams_.contains(&stream); });
}

void GraphCapture::CheckWait(const sim::Stream& stream) {
  RequireNoWait(Of(stream));
}

void GraphCapture::CheckWait(const sim::Signal& signal) {
  RequireNoWait(Find([&](GraphCapture* each) {
    return each->events_.contains({std::shared_ptr<void>(), &signal});
  }));
}

void GraphCapture::CheckWait(int device) {
  RequireNoWait(Find(
      [&](GraphCapture* each) { return each->origin_.device() == device; }));
}

void GraphCapture::CheckBlockingCopy() {
  const auto forbids = [](GraphCapture* each) {
    return each->mode_ == CaptureMode::kGlobal ||
           (each->mode_ == CaptureMode::kThreadLocal &&
            each->thread_ == std::this_thread::get_id());
  };
  Require(Find(forbids) == nullptr, kBlockingCopy,
          "A graph is being captured. A blocking copy on another stream needs "
          "capture_error_mode \"relaxed\", or on another thread "
          "\"thread_local\".");
}

void GraphCapture::OnRecord(const sim::Stream& stream,
                            const std::shared_ptr<sim::Signal>& signal) {
  GraphCapture* capture = Of(stream);
  if (capture == nullptr) return;
  const std::scoped_lock lock(mutex);
  capture->events_[signal] = capture->streams_[&stream];
}

bool GraphCapture::OnAwait(const sim::Stream& waiter,
                           const std::shared_ptr<sim::Signal>& signal) {
  GraphCapture* capture =
      Find([&](GraphCapture* each) { return each->events_.contains(signal); });
  const GraphCapture* own = Of(waiter);
  Require(own == nullptr || own == capture, kForeignEvent,
          "A stream that is being captured waits for work outside its graph. "
          "Wait for that before the capture begins.");
  if (capture == nullptr) return false;
  const std::scoped_lock lock(mutex);
  Progress& progress = capture->streams_[&waiter];
  for (const auto& [stream, steps] : capture->events_[signal])
    progress[stream] = std::max(progress[stream], steps);
  return true;
}

GraphCapture::GraphCapture(sim::Stream& origin, int64_t pool, CaptureMode mode)
    : origin_(origin), pool_(pool), mode_(mode) {
  TORCH_CHECK(Of(origin) == nullptr, "The stream is being captured already.");
  NoteDraw(DefaultGenerator(static_cast<c10::DeviceIndex>(origin.device())));
  streams_[&origin];
  const std::scoped_lock lock(mutex);
  Captures().push_back(this);
  any_capture = true;
}

GraphCapture::~GraphCapture() {
  const std::scoped_lock lock(mutex);
  std::erase(Captures(), this);
  any_capture = !Captures().empty();
}

void GraphCapture::NoteDraw(const at::Generator& generator) {
  const std::scoped_lock lock(mutex);
  std::vector<Recording::Draws>& draws = recording_.draws;
  latest_draws_ =
      std::ranges::find(draws, generator, &Recording::Draws::generator) -
      draws.begin();
  if (latest_draws_ == draws.size())
    draws.push_back({generator, generator.get_offset()});
}

void GraphCapture::Add(const sim::Stream& stream, Recording::Step step) {
  const std::scoped_lock lock(mutex);
  for (const sim::Operand& operand : step.launch.operands) Hold(operand);
  if (step.launch.philox) {
    step.draws = latest_draws_;
    step.launch.philox->offset -= recording_.draws[step.draws].first;
  }
  recording_.steps.push_back(std::move(step));
  ++streams_[&stream][&stream];
}

void GraphCapture::Hold(const sim::Operand& operand) {
  if (operand.access == sim::Access::kCaptured) return;
  // It may be an alias that was made from a pointer, or another process's
  // tensor.
  if (operand.allocation == sim::kHostMemory)
    return void(recording_.memory.insert(sim::PagesAt(operand.data)));
  if (!held_.insert(operand.allocation).second) return;
  sim::Machine& machine = Runtime().machine();
  for (int i = 0; i < machine.device_count(); ++i)
    recording_.memory.insert(
        machine.device(i).allocator().MemoryAt(operand.data));
}

void GraphCapture::BeginGroup() {
  const std::scoped_lock lock(mutex);
  TORCH_CHECK(group_start_ < 0, "A task group has begun already.");
  group_start_ = std::ssize(recording_.steps);
}

Recording GraphCapture::TakeGroup() {
  const std::scoped_lock lock(mutex);
  TORCH_CHECK(group_start_ >= 0, "No task group has begun.");
  std::vector<Recording::Step>& steps = recording_.steps;
  const auto first = steps.begin() + std::exchange(group_start_, -1);
  Recording group = {
      .steps = {std::move_iterator(first), std::move_iterator(steps.end())}};
  steps.erase(first, steps.end());
  return group;
}

Recording GraphCapture::Finish() {
  const std::scoped_lock lock(mutex);
  // Nothing has been drawn yet.
  for (auto& [generator, first, count] : recording_.draws) {
    count = std::max(generator.get_offset(), first) - first;
    generator.set_offset(first);
  }
  for (auto& [stream, progress] : streams_) {
    Require(streams_[&origin_][stream] == progress[stream], kUnjoined,
            "Before the capture ends, its stream has to wait for each that it "
            "has given work: call `capture_stream.wait_stream(other)`.");
  }
  return std::move(recording_);
}

void RefuseToCapture(const sim::Stream& stream, std::string_view what) {
  TORCH_CHECK_NOT_IMPLEMENTED(GraphCapture::Of(stream) == nullptr,
                              "cardless cannot capture ", what,
                              " in a graph. The card may well be able to.");
}

}  // namespace cardless::aten
