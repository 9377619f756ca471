#include "core/aten/profiling/profiler.h"

#include <libkineto.h>
#include <output_base.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "core/aten/compat.h"
#include "core/runtime/runtime.h"
#include "core/tools/observer.h"
#include "core/tools/trace/roofline.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

namespace kineto = libkineto;
using kineto::ActivityType;

// The ops and the user's ranges that this thread is in, innermost last.
thread_local std::vector<uint64_t> open_ops, open_ranges;

class Session;
// Passes launches on to the session that is running. Unlike a session, it is
// never destroyed.
class ProfilerObserver final : public tools::Observer {
 public:
  static ProfilerObserver& Get() {
    static absl::NoDestructor<ProfilerObserver> observer;
    return *observer;
  }

  void Start(Session& session) {
    const sim::MutexLock lock(mutex_);
    session_ = &session;
    tools::Observers::Attach(*this);
  }

  void Stop(const Session& session) {
    const sim::MutexLock lock(mutex_);
    if (session_ != &session) return;
    session_ = nullptr;
    tools::Observers::Detach(*this);
  }

  bool times_launches() const override { return true; }
  void OnLaunch(sim::Launch& launch) override;
  void OnRun(const sim::Launch& launch, const tools::Timing& timing) override;

 private:
  // It also guards what the running session gathers.
  sim::Mutex mutex_;
  Session* session_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

class Session final : public kineto::IActivityProfilerSession {
 public:
  ~Session() override { ProfilerObserver::Get().Stop(*this); }

  void start() override { ProfilerObserver::Get().Start(*this); }
  void stop() override { ProfilerObserver::Get().Stop(*this); }

  void pushCorrelationId(uint64_t id) override { open_ops.push_back(id); }
  void popCorrelationId() override { Pop(open_ops); }
  void pushUserCorrelationId(uint64_t id) override {
    open_ranges.push_back(id);
  }
  void popUserCorrelationId() override { Pop(open_ranges); }

  uint64_t Correlate() {
    static uint64_t last = 0;
    calls_[++last] = {sim::Clock::now(), kineto::systemThreadId(),
                      open_ops.empty() ? 0 : open_ops.back(), open_ranges};
    return last;
  }

  void OnRun(const sim::Launch& launch, const tools::Timing& timing) {
    runs_.push_back({launch.op, launch.device, launch.stream,
                     launch.correlation, tools::trace::IsTransfer(launch),
                     timing});
  }

  void processTrace(kineto::ActivityLogger& logger) override {
    processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
  }
  void processTrace(kineto::ActivityLogger& logger,
                    kineto::getLinkedActivityCallback linked, int64_t start,
                    int64_t /*end*/) override;

  std::vector<std::string> errors() override { return {}; }
  // Kineto takes only one device here, so processTrace() names the devices
  // instead.
  std::unique_ptr<kineto::DeviceInfo> getDeviceInfo() override { return {}; }
  std::vector<kineto::ResourceInfo> getResourceInfos() override { return {}; }
  std::unique_ptr<kineto::CpuTraceBuffer> getTraceBuffer() override {
    return std::move(buffer_);
  }

 private:
  using Activity = kineto::GenericTraceActivity;

  struct Submission {
    sim::Clock::time_point time;
    int32_t thread;
    uint64_t op;
    std::vector<uint64_t> ranges;
  };
  struct Run {
    std::string_view op;
    int device;
    int stream;
    uint64_t correlation;
    bool is_transfer;
    tools::Timing timing;
  };

  static void Pop(std::vector<uint64_t>& ids) {
    if (!ids.empty()) ids.pop_back();
  }

  int64_t SinceEpoch(sim::Clock::time_point time) const {
    return std::chrono::nanoseconds(time.time_since_epoch() + epoch_).count();
  }
  Activity& Add(ActivityType type, const std::string& name);
  Activity& AddOnStream(ActivityType type, const std::string& name,
                        const Run& run);
  void AddKernel(const Run& run, const Submission& call,
                 const kineto::ITraceActivity* op);

  const sim::Clock::duration epoch_ =
      std::chrono::system_clock::now().time_since_epoch() -
      sim::Clock::now().time_since_epoch();
  std::map<uint64_t, Submission> calls_;
  std::vector<Run> runs_;
  std::unique_ptr<kineto::CpuTraceBuffer> buffer_ =
      std::make_unique<kineto::CpuTraceBuffer>();
};

void ProfilerObserver::OnLaunch(sim::Launch& launch) {
  const sim::MutexLock lock(mutex_);
  if (session_ != nullptr) launch.correlation = session_->Correlate();
}

void ProfilerObserver::OnRun(const sim::Launch& launch,
                             const tools::Timing& timing) {
  const sim::MutexLock lock(mutex_);
  if (session_ != nullptr) session_->OnRun(launch, timing);
}

Session::Activity& Session::Add(ActivityType type, const std::string& name) {
  buffer_->emplace_activity(buffer_->span, type, name);
  return *buffer_->activities.back();
}

Session::Activity& Session::AddOnStream(ActivityType type,
                                        const std::string& name,
                                        const Run& run) {
  Activity& activity = Add(type, name);
  activity.device = run.device;
  activity.resource = run.stream;
  activity.startTime = SinceEpoch(run.timing.start);
  activity.endTime = SinceEpoch(run.timing.end);
  return activity;
}

void Session::AddKernel(const Run& run, const Submission& call,
                        const kineto::ITraceActivity* op) {
  // The prefix keeps the kernel's row in a table apart from the op's own.
  const std::string name = absl::StrCat(run.is_transfer ? "Memcpy " : "kernel ",
                                        run.op.substr(run.op.rfind(':') + 1));
  Activity& kernel =
      AddOnStream(run.is_transfer ? ActivityType::GPU_MEMCPY
                                  : ActivityType::CONCURRENT_KERNEL,
                  name, run);
  kernel.addMetadata("device", run.device);
  kernel.addMetadata("stream", run.stream);
  if (run.timing.estimate)
    kernel.addMetadata("estimated card time (us)", *run.timing.estimate * 1e6);

  Activity& queuing = Add(ActivityType::PRIVATEUSE1_RUNTIME, "launch");
  queuing.device = kineto::processId();
  queuing.resource = queuing.threadId = call.thread;
  queuing.startTime = queuing.endTime = SinceEpoch(call.time);
  queuing.flow.start = 1;
  for (Activity* end : {&queuing, &kernel}) {
    end->id = static_cast<int32_t>(run.correlation);
    end->addMetadata("correlation", end->id);
    end->flow.id = end->id;
    end->flow.type = kineto::kLinkAsyncCpuGpu;
    end->linked = op;
  }
}

void Session::processTrace(kineto::ActivityLogger& logger,
                           kineto::getLinkedActivityCallback linked,
                           int64_t start, int64_t /*end*/) {
  std::map<int, std::set<int>> streams;
  std::map<std::tuple<uint64_t, int, int>, Activity*> ranges;
  for (const Run& run : runs_) {
    const auto found = calls_.find(run.correlation);
    // The launch was queued before the profile began. A card would have run it
    // by then.
    if (found == calls_.end()) continue;
    streams[run.device].insert(run.stream);
    const Submission& call = found->second;
    AddKernel(run, call, linked(static_cast<int32_t>(call.op)));
    for (const uint64_t id : call.ranges) {
      const kineto::ITraceActivity* range = linked(static_cast<int32_t>(id));
      if (range == nullptr) continue;
      Activity*& shadow = ranges[{id, run.device, run.stream}];
      if (shadow == nullptr) {
        shadow =
            &AddOnStream(ActivityType::GPU_USER_ANNOTATION, range->name(), run);
        shadow->id = static_cast<int32_t>(id);
        // The range starts a little earlier, so that viewers nest the kernels
        // within it.
        --shadow->startTime;
      }
      shadow->endTime = SinceEpoch(run.timing.end) + 1;
    }
  }
  const std::string card(runtime::Runtime::vendor().card);
  for (const auto& [device, ids] : streams) {
    logger.handleDeviceInfo(
        {device, kineto::kExceedMaxPid + device,
         absl::StrCat("Simulated ", card, " ", device), "times are the host's"},
        start);
    for (const int id : ids)
      logger.handleResourceInfo({id, id, device, absl::StrCat("stream ", id)},
                                start);
  }
  for (const auto& activity : buffer_->activities) activity->log(logger);
}

class Profiler final : public kineto::IActivityProfiler {
 public:
  const std::string& name() const override { return name_; }
  const std::set<ActivityType>& availableActivities() const override {
    return activities_;
  }

  std::unique_ptr<kineto::IActivityProfilerSession> configure(
      const std::set<ActivityType>& wanted, const kineto::Config&) override {
    if (!wanted.contains(ActivityType::CONCURRENT_KERNEL)) return nullptr;
    return runtime::Runtime::Start().ok() ? std::make_unique<Session>()
                                          : nullptr;
  }
  std::unique_ptr<kineto::IActivityProfilerSession> configure(
      int64_t, int64_t, const std::set<ActivityType>& wanted,
      const kineto::Config& config) override {
    return configure(wanted, config);
  }

 private:
  const std::string name_ = "cardless";
  const std::set<ActivityType> activities_ = {
      ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY,
      ActivityType::GPU_USER_ANNOTATION, ActivityType::PRIVATEUSE1_RUNTIME};
};

}  // namespace

void RegisterProfiler() { compat::RegisterProfiler<Profiler>(); }

}  // namespace cardless::aten
