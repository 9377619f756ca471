#include "core/c10d/work.h"

#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/waits.h"

namespace cardless::collectives {
namespace {

c10::DeviceIndex DeviceOf(const QueuedWork::Entry& call) {
  return static_cast<c10::DeviceIndex>(call.stream->device());
}

}  // namespace

QueuedWork::QueuedWork(std::vector<Entry> calls, bool blocks)
    : calls_(std::move(calls)), blocks_(blocks) {
  for (const Entry& call : calls_)
    outputs_.insert(outputs_.end(), call.outputs.begin(), call.outputs.end());
}

QueuedWork::~QueuedWork() {
  if (runtime::Runtime::InForkedChild()) return;
  // Under the sanitizer, a call that happens to be done must not count as
  // awaited.
  const bool is_watched = aten::Runtime().sanitizer() != nullptr;
  for (const Entry& call : calls_) {
    if (call.done->fired() && !is_watched) continue;
    for (const Tensors* tensors : {&call.inputs, &call.outputs}) {
      for (const at::Tensor& tensor : *tensors) {
        if (sim::Block* block = aten::BlockOf(tensor.storage().data_ptr()))
          block->allocator().RecordUse(block, *call.stream);
      }
    }
  }
}

bool QueuedWork::isCompleted() {
  const bool is_completed = std::ranges::all_of(
      calls_, [](const Entry& call) { return aten::Query(*call.done); });
  if (is_completed) blocks_ = true;
  return is_completed;
}

const QueuedWork::Entry* QueuedWork::Failed() const {
  const auto failed = std::ranges::find_if(calls_, [](const Entry& call) {
    return call.outcome != nullptr && call.done->fired() &&
           !call.outcome->status.ok();
  });
  return failed == calls_.end() ? nullptr : &*failed;
}

std::exception_ptr QueuedWork::exception() const {
  const Entry* failed = Failed();
  if (failed == nullptr) return nullptr;
  return std::make_exception_ptr(std::runtime_error(absl::StrCat(
      failed->outcome->op, " failed: ", failed->outcome->status.message())));
}

void QueuedWork::synchronize() {
  Work::synchronize();
  // The tensors are destroyed outside the lock, since that may take the GIL.
  std::vector<Tensors> released;
  const std::scoped_lock lock(mutex_);
  for (Entry& call : calls_) {
    sim::Stream& waiter = aten::CurrentStream(DeviceOf(call));
    aten::Await(waiter, call.done);
    // On any other stream, a block could be reused before the wait.
    if (&waiter != call.caller) continue;
    released.push_back(std::exchange(call.inputs, {}));
    released.push_back(std::exchange(call.outputs, {}));
  }
}

bool QueuedWork::wait(std::chrono::milliseconds timeout) {
  synchronize();
  const bool has_timeout = timeout != kNoTimeout;
  for (const auto deadline = sim::Clock::now() + timeout;
       has_timeout && !isCompleted();) {
    TORCH_CHECK(sim::Clock::now() < deadline,
                "the collective has not finished within the ", timeout.count(),
                " ms that wait() was given");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const runtime::Settings& settings = aten::Runtime().settings();
  const bool is_asked_to =
      (settings.launches_block || settings.waits_block) &&
      aten::GraphCapture::Of(aten::CurrentStream(-1)) == nullptr;
  if (blocks_ || has_timeout || is_asked_to) {
    for (const Entry& call : calls_) aten::SynchronizeSignal(*call.done);
  }
  // A wait for the device raises only the first of its errors. If one has done
  // so since this call failed, no later wait would mention this failure.
  if (const Entry* failed = Failed();
      failed != nullptr &&
      failed->outcome->raised_before != aten::LateErrorCount()) {
    aten::SynchronizeSignal(*failed->done);
    std::rethrow_exception(exception());
  }
  return true;
}

// The future is complete at once, and holds the events that its users' streams
// wait for.
c10::intrusive_ptr<c10::ivalue::Future> QueuedWork::getFuture() {
  const std::scoped_lock lock(mutex_);
  if (future_) return future_;
  const c10::DeviceIndex device =
      calls_.empty() ? aten::CurrentDevice() : DeviceOf(calls_.front());
  sim::Stream& stream = aten::SimDevice(device).NextPooledStream();
  for (const Entry& call : calls_) aten::Await(stream, call.done);
  const c10::StreamGuard guard(aten::TorchStream(stream));
  future_ = c10::make_intrusive<c10::ivalue::Future>(
      c10::ListType::ofTensors(), std::vector{guard.current_device()});
  future_->markCompleted(outputs_);
  return future_;
}

}  // namespace cardless::collectives
