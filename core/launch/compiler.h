#ifndef CARDLESS_CORE_LAUNCH_COMPILER_H_
#define CARDLESS_CORE_LAUNCH_COMPILER_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/launch/loop.h"
#include "core/launch/native.h"
#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/code_cache.h"
#include "jit/gemm_emitter.h"

namespace cardless::launch {

enum class CompileMode : uint8_t { kPrecompiled, kJit };

// The most that this CPU can run.
using jit::HostIsa;

struct Microkernel {
  jit::GemmFunction* function = nullptr;
  std::shared_ptr<const jit::Code> code;  // Null if precompiled.
};

// Finds the machine code of one compile mode. Where the JIT cannot work, on a
// CPU without AVX2, it gives precompiled code, which says so. Thread-safe.
class Compiler {
 public:
  Compiler(CardlessIsa isa, CompileMode mode);

  // `op` only labels the listing.
  absl::StatusOr<std::shared_ptr<const Loop>> GetLoop(const LoopSpec& spec,
                                                      std::string_view op);
  absl::StatusOr<Microkernel> GetMicrokernel(const jit::GemmTile& tile,
                                             std::string_view op);

  CardlessIsa isa() const { return isa_; }
  bool generates() const { return generates_; }
  const NativeKernels& native() const { return native_; }
  int64_t compiles() const { return code_.compiles(); }

 private:
  jit::CodeOrError Generate(const jit::CodeCache::Source& source,
                            std::string_view op);

  const CardlessIsa isa_;
  const bool generates_;
  const NativeKernels& native_;
  jit::CodeCache code_;

  // Saves tracing the formula at each call.
  std::mutex mutex_;
  absl::flat_hash_map<LoopSpec, std::shared_ptr<const Loop>> loops_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_COMPILER_H_
