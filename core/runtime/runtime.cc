#include "core/runtime/runtime.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/substitute.h"
#include "core/launch/engine.h"
#include "core/sanitizer/sanitizer.h"
#include "core/trace/dry_run.h"
#include "core/trace/summary.h"
#include "core/trace/tracer.h"

namespace cardless::runtime {
namespace {

using launch::CompileMode;

std::atomic<Runtime*> started = nullptr;
bool forked = false;
const sim::Vendor* chosen_vendor = &sim::kAscend;
sim::WaitHooks wait_hooks;
std::atomic<std::optional<CompileMode>> chosen_mode;

}  // namespace

Runtime::Runtime(const Settings& settings)
    : settings_(settings),
      engine_(std::make_shared<launch::Engine>(settings.isa)),
      tracer_(std::make_shared<trace::Tracer>(*settings.chip, engine_)),
      machine_(settings.devices, settings.memory_bytes, wait_hooks, tracer_) {
  for (int i = 0; i < settings.devices; ++i)
    machine_.device(i).allocator().SetOptions(settings.allocator);
  if (settings.is_dry_run)
    dry_run_ = std::make_shared<trace::DryRun>(settings.small_bytes);
  if (settings.summarizes) {
    summary_ = std::make_shared<trace::Summary>();
    tracer_->Add(*summary_);
  }
  if (!settings.sanitizes) return;
  sanitizer_ = std::make_shared<sanitizer::Sanitizer>();
  scheduler().SetObserver(
      [this](const sim::Stream& stream, sim::Launch& launch) {
        sanitizer_->OnLaunch(stream, launch);
      });
}

absl::StatusOr<Runtime*> Runtime::Start() {
  if (forked) {
    return absl::FailedPreconditionError(absl::Substitute(
        "Cannot re-initialize $0 in forked subprocess. To use $0 with "
        "multiprocessing, you must use the 'spawn' start method",
        vendor().card));
  }
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (started != nullptr) return started.load();

  ABSL_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(vendor()));
  if (settings.devices == 0) {
    return absl::FailedPreconditionError(
        absl::Substitute("No $0 is available: CARDLESS_DEVICES is 0, or $1 is "
                         "not $2 device ids.",
                         vendor().card, vendor().visible_devices,
                         &vendor() == &sim::kAscend ? "an ascending list of"
                                                    : "a list of different"));
  }
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return started = new Runtime(settings);
}

Runtime* Runtime::IfStarted() { return forked ? nullptr : started.load(); }

bool Runtime::InForkedChild() { return forked; }

const sim::Vendor& Runtime::vendor() { return *chosen_vendor; }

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
