#ifndef CARDLESS_CORE_LAUNCH_ENGINE_H_
#define CARDLESS_CORE_LAUNCH_ENGINE_H_

#include <atomic>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/fusion/fusion.h"
#include "sim/executor.h"

namespace cardless::launch {

// What runs a machine's launches: the code of both compile modes, and fusion.
class Engine : public sim::Executor {
 public:
  explicit Engine(CardlessIsa isa)
      : jit_(isa, CompileMode::kJit),
        precompiled_(isa, CompileMode::kPrecompiled) {}

  Compiler& compiler(CompileMode mode) {
    return mode == CompileMode::kJit ? jit_ : precompiled_;
  }
  const FusionCounts& fusion_counts() const { return counts_; }

  // For tests: off, each launch runs by itself.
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
