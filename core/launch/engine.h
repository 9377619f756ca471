#ifndef CARDLESS_CORE_LAUNCH_ENGINE_H_
#define CARDLESS_CORE_LAUNCH_ENGINE_H_

#include <atomic>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/fusion/fusion.h"
#include "sim/executor.h"

namespace cardless::launch {

// Runs a machine's launches. It owns a compiler for each compile mode, and
// fuses launches as their turn comes.
class Engine : public sim::Executor {
 public:
  explicit Engine(CardlessFeatures features)
      : jit_(features, CompileMode::kJit),
        precompiled_(features, CompileMode::kPrecompiled) {}

  Compiler& compiler(CompileMode mode) {
    return mode == CompileMode::kJit ? jit_ : precompiled_;
  }
  const FusionCounts& fusion_counts() const { return counts_; }

  // Tests turn fusion off, to compare with the results of separate launches.
  void SetFusion(bool fuses) { fuses_ = fuses; }

  absl::Status Run(sim::Backlog backlog, sim::ThreadPool& pool) override;

 private:
  bool RunRowPasses(sim::Backlog backlog, sim::ThreadPool& pool);

  Compiler jit_;
  Compiler precompiled_;
  FusionCounts counts_;
  std::atomic<bool> fuses_ = true;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_ENGINE_H_
