#ifndef CARDLESS_CORE_RUNTIME_RUNTIME_H_
#define CARDLESS_CORE_RUNTIME_RUNTIME_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/launch/compile_mode.h"
#include "core/runtime/settings.h"
#include "sim/machine.h"
#include "sim/scheduler.h"

namespace cardless::launch {
class Engine;
}

namespace cardless::sanitizer {
class Sanitizer;
}

namespace cardless::trace {
class DryRun;
class Summary;
class Tracer;
}  // namespace cardless::trace

namespace cardless::runtime {

// The simulated machine of this process. It starts at first use, which fixes
// the settings, and is never destroyed: an exit does not wait for its queues.
class Runtime {
 public:
  // Fails on bad settings, which may be mended for another try, and in a child
  // that was forked after the start, where the machine's threads are gone.
  static absl::StatusOr<Runtime*> Start();
  // Null before the start, and in such a child.
  static Runtime* IfStarted();
  static bool InForkedChild();

  // These may be called before the start, and start nothing.
  static const sim::Vendor& vendor();
  static void SetVendor(const sim::Vendor& vendor);
  static int DeviceCount();
  static void SetWaitHooks(sim::WaitHooks hooks);
  static void SetCompileMode(launch::CompileMode mode);

  const Settings& settings() const { return settings_; }
  sim::Machine& machine() { return machine_; }
  sim::Scheduler& scheduler() { return machine_.scheduler(); }
  trace::Tracer& tracer() { return *tracer_; }
  // Each is null unless it is switched on.
  trace::DryRun* dry_run() { return dry_run_.get(); }
  trace::Summary* summary() { return summary_.get(); }
  sanitizer::Sanitizer* sanitizer() { return sanitizer_.get(); }

  // The last that was set, or else the chip's default.
  launch::CompileMode compile_mode() const;
  launch::Engine& engine() { return *engine_; }
  launch::Compiler& compiler(launch::CompileMode mode);

 private:
  explicit Runtime(const Settings& settings);

  const Settings settings_;
  const std::shared_ptr<launch::Engine> engine_;
  const std::shared_ptr<trace::Tracer> tracer_;
  std::shared_ptr<trace::DryRun> dry_run_;
  std::shared_ptr<trace::Summary> summary_;
  std::shared_ptr<sanitizer::Sanitizer> sanitizer_;
  sim::Machine machine_;
};

}  // namespace cardless::runtime

#endif  // CARDLESS_CORE_RUNTIME_RUNTIME_H_
