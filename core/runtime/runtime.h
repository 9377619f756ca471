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

namespace cardless::tools {
class DryRun;
namespace sanitizer {
class Sanitizer;
}
namespace trace {
class Summary;
}
}  // namespace cardless::tools

namespace cardless::runtime {

// The simulated machine of this process. It starts at first use, which fixes
// the settings, and is never destroyed: an exit does not wait for its queues.
class Runtime {
 public:
  // Fails on bad settings, which the program may correct before another try. It
  // also fails in a child that was forked after the start, where the machine's
  // threads are gone.
  static absl::StatusOr<Runtime*> Start();
  // Gives null before the start, and in a child that was forked after it.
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
  // What the scheduler runs launches with.
  sim::Executor& executor() { return *executor_; }
  // Each tool is null unless it is switched on. Events reach the tools as
  // observers, so these are only for the requests that are particular to one.
  tools::DryRun* dry_run() { return dry_run_.get(); }
  tools::trace::Summary* summary() { return summary_.get(); }
  tools::sanitizer::Sanitizer* sanitizer() { return sanitizer_.get(); }

  // Gives the mode that was last set, or else the chip's default.
  launch::CompileMode compile_mode() const;
  launch::Engine& engine() { return *engine_; }
  launch::Compiler& compiler(launch::CompileMode mode);

 private:
  explicit Runtime(const Settings& settings);

  const Settings settings_;
  const std::shared_ptr<launch::Engine> engine_;
  const std::shared_ptr<sim::Executor> executor_;
  std::shared_ptr<tools::DryRun> dry_run_;
  std::shared_ptr<tools::trace::Summary> summary_;
  std::shared_ptr<tools::sanitizer::Sanitizer> sanitizer_;
  sim::Machine machine_;
};

}  // namespace cardless::runtime

#endif  // CARDLESS_CORE_RUNTIME_RUNTIME_H_
