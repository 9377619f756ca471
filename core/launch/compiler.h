// Chooses between generated and precompiled code, and caches the result.

#ifndef CARDLESS_CORE_LAUNCH_COMPILER_H_
#define CARDLESS_CORE_LAUNCH_COMPILER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/launch/compile_mode.h"
#include "core/launch/loop.h"
#include "core/launch/native.h"
#include "core/plugin/abi.h"
#include "jit/backend.h"
#include "jit/code.h"
#include "jit/code_cache.h"
#include "sim/mutex.h"

namespace cardless::launch {

template <typename Function>
struct Microkernel {
  Function* function = nullptr;
  // Keeps generated code alive. It is null for a precompiled microkernel.
  std::shared_ptr<const jit::Code> code;
};

// Provides the machine code of one compile mode. The JIT cannot work if the CPU
// has no backend or the system forbids executable memory. The compiler then
// returns precompiled code, whose generated() is false. The class is
// thread-safe.
class Compiler {
 public:
  using LoopOrError = absl::StatusOr<std::shared_ptr<const Loop>>;

  Compiler(CardlessFeatures features, CompileMode mode);

  // `op` serves only to label the listing of `cardless jit-dump`.
  LoopOrError GetLoop(const LoopSpec& spec, std::string_view op);
  // Returns the loop of fused formulas. `ops` has a name for each link of the
  // chain.
  LoopOrError GetLoop(const Chain& chain,
                      std::span<const std::string_view> ops);
  absl::StatusOr<Microkernel<jit::GemmFunction>> GetMicrokernel(
      const jit::GemmTile& tile, std::string_view op);
  absl::StatusOr<Microkernel<jit::DotFunction>> GetMicrokernel(
      const jit::DotTile& tile, std::string_view op);

  // Finds out now whether the system allows executable memory, so that
  // generates() is right before anything has been compiled.
  void Probe();
  // Returns the reason why the compiler stopped generating code, but only to
  // the first caller. Returns OK otherwise.
  absl::Status TakeRefusal();

  CardlessFeatures features() const { return features_; }
  bool generates() const { return generates_; }
  const NativeKernels& native() const { return native_; }

  int64_t compiles() const { return code_.compiles(); }
  // Returns the time that was spent on tracing formulas and emitting code.
  std::chrono::duration<double> time() const {
    return std::chrono::nanoseconds(tracing_nanoseconds_) + code_.time();
  }

 private:
  // If `status` says that the system refused executable memory, stops
  // generating code and returns true.
  bool IsRefused(const absl::Status& status);
  LoopOrError Generate(const Chain& chain,
                       std::span<const std::string_view> ops);
  template <typename Function>
  absl::StatusOr<Microkernel<Function>> Generate(const jit::Source& tile,
                                                 std::string_view op);

  const CardlessFeatures features_;
  std::once_flag probed_;
  std::once_flag refused_;
  // It is written once, before `refusal_is_unreported_` is set.
  absl::Status refusal_;
  std::atomic<bool> refusal_is_unreported_ = false;
  const NativeKernels& native_;
  jit::CodeCache code_;
  std::atomic<bool> generates_;
  std::atomic<int64_t> tracing_nanoseconds_ = 0;

  // Guards the two maps, which save tracing the formulas again at each call. It
  // is held while a loop is compiled, and so is taken before the mutexes of the
  // code cache and of the listings.
  sim::Mutex mutex_;
  absl::flat_hash_map<LoopSpec, std::shared_ptr<const Loop>> loops_
      ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Chain, std::shared_ptr<const Loop>> chains_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_COMPILER_H_
