#ifndef CARDLESS_CORE_LAUNCH_COMPILER_H_
#define CARDLESS_CORE_LAUNCH_COMPILER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/launch/compile_mode.h"
#include "core/launch/loop.h"
#include "core/launch/native.h"
#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/code_cache.h"

namespace cardless::launch {

// The most that this CPU can run.
using jit::HostIsa;

template <typename Function>
struct Microkernel {
  Function* function = nullptr;
  std::shared_ptr<const jit::Code> code;  // Null if precompiled.
};

// Finds the machine code of one compile mode. Where the JIT cannot work, on a
// CPU without AVX2 or without executable memory, it gives precompiled code,
// which says so. Thread-safe.
class Compiler {
 public:
  using LoopOrError = absl::StatusOr<std::shared_ptr<const Loop>>;

  Compiler(CardlessIsa isa, CompileMode mode);

  // `op` only labels the listing.
  LoopOrError GetLoop(const LoopSpec& spec, std::string_view op);
  // Only if it generates. There is an op for each link.
  LoopOrError GetLoop(const Chain& chain,
                      std::span<const std::string_view> ops);
  absl::StatusOr<Microkernel<jit::GemmFunction>> GetMicrokernel(
      const jit::GemmTile& tile, std::string_view op);
  absl::StatusOr<Microkernel<jit::DotFunction>> GetMicrokernel(
      const jit::DotTile& tile, std::string_view op);

  // Finds out now whether the system allows generated code.
  void Probe();
  // Why it has stopped generating, to the first that asks. Else OK.
  absl::Status TakeRefusal();

  CardlessIsa isa() const { return isa_; }
  bool generates() const { return generates_; }
  const NativeKernels& native() const { return native_; }

  int64_t compiles() const { return code_.compiles(); }
  // Spent on tracing formulas and emitting code.
  std::chrono::duration<double> time() const {
    return std::chrono::nanoseconds(tracing_nanoseconds_) + code_.time();
  }

 private:
  // Stops generating if `status` is the system's refusal. Returns whether.
  bool IsRefused(const absl::Status& status);
  LoopOrError Generate(const Chain& chain,
                       std::span<const std::string_view> ops);
  template <typename Function>
  absl::StatusOr<Microkernel<Function>> Generate(
      const jit::CodeCache::Source& tile, std::string_view op);

  const CardlessIsa isa_;
  std::atomic<bool> generates_;
  std::once_flag probed_;
  std::once_flag refused_;
  absl::Status refusal_;
  std::atomic<bool> has_news_ = false;
  const NativeKernels& native_;
  jit::CodeCache code_;
  std::atomic<int64_t> tracing_nanoseconds_ = 0;

  // These save tracing the formulas at each call.
  std::mutex mutex_;
  absl::flat_hash_map<LoopSpec, std::shared_ptr<const Loop>> loops_;
  absl::flat_hash_map<Chain, std::shared_ptr<const Loop>> chains_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_COMPILER_H_
