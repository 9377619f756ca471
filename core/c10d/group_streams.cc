#include "core/c10d/group_streams.h"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/waits.h"
#include "core/tools/hazards.h"

namespace cardless::collectives {
namespace {

constexpr std::chrono::seconds kWatchdogDelay(20);

// Ends the process if no wait raises an error in time.
void Watch(const absl::Status& error, int64_t raised_before) {
  if (!aten::Runtime().settings().has_watchdog) return;
  std::this_thread::sleep_for(kWatchdogDelay);
  if (aten::LateErrorCount() != raised_before) return;
  std::fputs(
      absl::StrCat("cardless: the watchdog ends this process, which has not "
                   "waited for the device in the ",
                   kWatchdogDelay.count(), " s since this error. TORCH_",
                   runtime::Runtime::vendor().collectives,
                   "_ASYNC_ERROR_HANDLING=0 switches it off.\n",
                   error.message(), "\n")
          .c_str(),
      stderr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

// The kernel of two launches. The first starts the exchange. The second, which
// has the operands, awaits `moved` and gives the outcome.
class GroupStreams::Task final : public sim::Kernel,
                                 public std::enable_shared_from_this<Task> {
 public:
  Task(const GroupStreams& group, std::shared_ptr<Recovery> recovery,
       Exchange exchange)
      : peers_(group.peers_),
        name_(group.name_),
        broke_at_(group.broke_at_),
        recovery_(std::move(recovery)),
        exchange_(std::move(exchange)) {}

  absl::Status Run(const sim::Launch& launch, sim::ThreadPool&) const override {
    if (launch.awaits == moved) return outcome->status;
    std::thread([task = shared_from_this()] { task->Move(); }).detach();
    return absl::OkStatus();
  }

  bool is_repeatable() const override { return false; }

  const std::shared_ptr<sim::Signal> moved = std::make_shared<sim::Signal>();
  const std::shared_ptr<Outcome> outcome = std::make_shared<Outcome>();

 private:
  void Move() const {
    const absl::Status status =
        exchange_.Run(*peers_, recovery_->Resume(stack_, raised_before_call_));
    const int64_t raised = aten::LateErrorCount();
    if (absl::IsInvalidArgument(status))
      recovery_->NoteDisagreement(stack_, raised);
    int64_t unbroken = -1;
    const bool is_news =
        !status.ok() && (absl::IsInvalidArgument(status) ||
                         broke_at_->compare_exchange_strong(unbroken, raised));
    if (!status.ok()) {
      *outcome = {exchange_.op,
                  absl::AbortedError(
                      absl::StrCat("in ", name_, ", ", status.message())),
                  raised};
    }
    aten::Runtime().scheduler().Fire(*moved);
    if (is_news) Watch(outcome->status, raised);
  }

  const std::shared_ptr<Peers> peers_;
  const std::string name_;
  const std::shared_ptr<std::atomic<int64_t>> broke_at_;
  const std::shared_ptr<Recovery> recovery_;
  const Exchange exchange_;
  const int64_t raised_before_call_ = aten::LateErrorCount();
  const uint64_t stack_ = tools::CurrentStackHash();
};

void GroupStreams::QueueAtReplay(aten::GraphCapture& capture,
                                 const QueuedWork::Entry& call,
                                 Exchange exchange) {
  auto replay = [self = std::weak_ptr(self_), call,
                 exchange = std::move(exchange)](aten::Replaying& replaying) {
    const std::shared_ptr<GroupStreams*> group = self.lock();
    TORCH_CHECK(
        group != nullptr,
        "The graph has a collective of a process group that was destroyed.");
    const auto device =
        static_cast<c10::DeviceIndex>(replaying.stream.device());
    aten::Await(
        replaying.stream,
        (*group)->Queue(exchange, device, call.inputs, call.outputs).done);
  };
  capture.Add(*call.caller, {.action = std::move(replay)});
}

QueuedWork::Entry GroupStreams::Queue(Exchange exchange,
                                      c10::DeviceIndex device,
                                      QueuedWork::Tensors inputs,
                                      QueuedWork::Tensors outputs) {
  sim::Scheduler& scheduler = aten::Runtime().scheduler();
  sim::Stream& caller = aten::CurrentStream(device);
  if (exchange.channel != kCollectives)
    aten::RefuseToCapture(caller, "send or recv");
  if (aten::GraphCapture* capture = aten::GraphCapture::Of(caller)) {
    QueuedWork::Entry call = {&caller, &caller, nullptr, std::move(inputs),
                              std::move(outputs)};
    QueueAtReplay(*capture, call, std::move(exchange));
    call.done = aten::Record(caller);
    return call;
  }
  const RouteKey key(exchange.channel,
                     exchange.channel == kCollectives || exchange.others.empty()
                         ? -1
                         : exchange.others[0]);
  const std::string_view op = exchange.op;
  if (exchange.timeout == c10d::kUnsetTimeout) exchange.timeout = timeout_;
  const sim::Access access =
      exchange.changes_outputs ? sim::Access::kReadWrite : sim::Access::kRead;
  exchange.site = tools::CurrentSite();
  const auto task =
      std::make_shared<Task>(*this, RecoveryOf(key), std::move(exchange));
  const auto done = std::make_shared<sim::Signal>();
  sim::Launch end = {
      .op = op, .kernel = task, .awaits = task->moved, .fires = done};
  for (const at::Tensor& input : inputs)
    end.operands.push_back(aten::ToOperand(input, sim::Access::kRead));
  for (const at::Tensor& output : outputs)
    end.operands.push_back(aten::ToOperand(output, access));
  aten::Stamp(end);

  const sim::MutexLock lock(mutex_);
  Route& route = routes_[key];
  sim::Stream*& stream = route.streams[device];
  if (stream == nullptr) stream = &scheduler.NewStream(device);
  if (route.streams.size() > 1) scheduler.Await(*stream, route.last_done);
  // aten::Submit() is not used, because it may wait for the launch, and a send
  // would then never meet its receive.
  const absl::Status started = scheduler.Submit(
      *stream,
      {.op = end.op, .kernel = task, .awaits = scheduler.Record(caller)});
  const absl::Status ended = scheduler.Submit(*stream, std::move(end));
  route.last_done = done;
  aten::Check(started.ok() ? ended : started);
  return {&caller,      stream, done, std::move(inputs), std::move(outputs),
          task->outcome};
}

std::shared_ptr<Recovery> GroupStreams::RecoveryOf(RouteKey key) {
  const sim::MutexLock lock(mutex_);
  return recoveries_.try_emplace(key, std::make_shared<Recovery>())
      .first->second;
}

void GroupStreams::Drain() {
  std::vector<std::shared_ptr<sim::Signal>> last;
  {
    const sim::MutexLock lock(mutex_);
    for (const auto& [key, route] : std::exchange(routes_, {}))
      last.push_back(route.last_done);
  }
  const bool was_raised =
      *broke_at_ != -1 && *broke_at_ != aten::LateErrorCount();
  for (const std::shared_ptr<sim::Signal>& done : last) {
    try {
      aten::SynchronizeSignal(*done);
    } catch (const c10::Error&) {
      if (!was_raised) throw;
    }
  }
}

}  // namespace cardless::collectives
