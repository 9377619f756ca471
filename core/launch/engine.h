#ifndef CARDLESS_CORE_LAUNCH_ENGINE_H_
#define CARDLESS_CORE_LAUNCH_ENGINE_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/fusion/fusion.h"
#include "core/launch/matrix/weight_cache.h"
#include "sim/executor.h"

namespace cardless::launch {

// What runs a machine's launches: the code of both compile modes, the cache of
// packed weights, and fusion.
class Engine : public sim::Executor {
 public:
  Engine(CardlessIsa isa, int64_t weight_cache_bytes)
      : weights_(weight_cache_bytes),
        jit_(isa, CompileMode::kJit, &weights_),
        precompiled_(isa, CompileMode::kPrecompiled, &weights_) {}

  Compiler& compiler(CompileMode mode) {
    return mode == CompileMode::kJit ? jit_ : precompiled_;
  }
  const WeightCache& weights() const { return weights_; }
  const FusionCounts& fusion_counts() const { return counts_; }

  // For tests: off, each launch runs by itself.
  void SetFusion(bool fuses) { fuses_ = fuses; }

  absl::Status Run(sim::Backlog backlog, sim::ThreadPool& pool) override;
  void Forget(sim::AllocationId allocation) override {
    weights_.Forget(allocation);
  }

 private:
  absl::Status RunAlone(const sim::Launch& launch, sim::ThreadPool& pool);
  bool RunRowPasses(sim::Backlog backlog, sim::ThreadPool& pool);

  WeightCache weights_;
  Compiler jit_;
  Compiler precompiled_;
  FusionCounts counts_;
  std::atomic<bool> fuses_ = true;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_ENGINE_H_
