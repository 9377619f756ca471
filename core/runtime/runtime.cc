#include "core/runtime/runtime.h"

#include <pthread.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/substitute.h"
#include "core/launch/engine.h"
#include "core/runtime/before_start.h"
#include "core/tools/dry_run/dry_run.h"
#include "core/tools/observer.h"
#include "core/tools/sanitizer/sanitizer.h"
#include "core/tools/trace/summary.h"
#include "core/tools/trace/tracer.h"

namespace cardless::runtime {
namespace {

using launch::CompileMode;

std::atomic<Runtime*> started = nullptr;
bool forked = false;
const sim::Vendor* chosen_vendor = nullptr;
sim::WaitHooks wait_hooks;
std::atomic<std::optional<CompileMode>> chosen_mode;

std::vector<std::function<void()>>& WorkBeforeStart() {
  static absl::NoDestructor<std::vector<std::function<void()>>> work;
  return *work;
}

}  // namespace

void BeforeStart(std::function<void()> work) {
  WorkBeforeStart().push_back(std::move(work));
}

Runtime::Runtime(const Settings& settings)
    : settings_(settings),
      engine_(std::make_shared<launch::Engine>(settings.isa)),
      executor_(
          std::make_shared<tools::trace::Tracer>(*settings.chip, engine_)),
      machine_(settings.devices, settings.memory_bytes, wait_hooks, executor_) {
  for (int i = 0; i < settings.devices; ++i)
    machine_.device(i).allocator().SetOptions(settings.allocator);
  if (settings.sanitizes) {
    sanitizer_ = std::make_shared<tools::sanitizer::Sanitizer>();
    tools::Observers::Attach(*sanitizer_);
  }
  if (settings.is_dry_run) {
    dry_run_ = std::make_shared<tools::DryRun>(settings.small_bytes);
    tools::Observers::Attach(*dry_run_);
  }
  if (settings.summarizes) {
    summary_ = std::make_shared<tools::trace::Summary>();
    tools::Observers::Attach(*summary_);
  }
  if (!tools::Observers::any()) return;
  scheduler().SetObserver([](const sim::Stream& stream, sim::Launch& launch) {
    tools::Observers::ForEach(
        [&](tools::Observer& each) { each.OnQueue(stream, launch); });
  });
}

absl::StatusOr<Runtime*> Runtime::Start() {
  if (forked) {
    return absl::FailedPreconditionError(absl::Substitute(
        "Cannot re-initialize $0 in forked subprocess. To use $0 with "
        "multiprocessing, you must use the 'spawn' start method",
        vendor().card));
  }
  static std::mutex mutex;  // It lets only one thread start the runtime.
  const std::scoped_lock lock(mutex);
  if (started != nullptr) return started.load();

  ABSL_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(vendor()));
  if (settings.devices == 0) {
    return absl::FailedPreconditionError(absl::Substitute(
        "No $0 is available: CARDLESS_DEVICES is 0, or $1 is "
        "not $2 device ids.",
        vendor().card, vendor().variables.visible_devices,
        vendor().device_list_must_ascend ? "an ascending list of"
                                         : "a list of different"));
  }
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  for (const auto& work : std::exchange(WorkBeforeStart(), {})) work();
  return started = new Runtime(settings);
}

Runtime* Runtime::IfStarted() { return forked ? nullptr : started.load(); }

bool Runtime::InForkedChild() { return forked; }

const sim::Vendor& Runtime::vendor() {
  return chosen_vendor != nullptr ? *chosen_vendor : sim::DefaultVendor();
}

void Runtime::SetVendor(const sim::Vendor& vendor) { chosen_vendor = &vendor; }

int Runtime::DeviceCount() {
  const Runtime* runtime = started;
  return runtime != nullptr ? runtime->settings_.devices
                            : CountDevices(vendor());
}

void Runtime::SetWaitHooks(sim::WaitHooks hooks) { wait_hooks = hooks; }

void Runtime::SetCompileMode(CompileMode mode) { chosen_mode = mode; }

launch::Compiler& Runtime::compiler(CompileMode mode) {
  return engine_->compiler(mode);
}

CompileMode Runtime::compile_mode() const {
  const sim::Family& family = settings_.chip->family;
  if (!family.has_jit) return CompileMode::kPrecompiled;
  return chosen_mode.load().value_or(
      family.jit_by_default ? CompileMode::kJit : CompileMode::kPrecompiled);
}

}  // namespace cardless::runtime
