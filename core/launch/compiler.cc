#include "core/launch/compiler.h"

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/launch/listings.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

// Most kernels take one page.
constexpr size_t kCodeCacheBytes = 32 * sim::kMiB;
constexpr size_t kMaxLoops = 4096;

const NativeKernels& NativeKernelsAtMost(CardlessIsa isa) {
  if (isa >= kCardlessAvx512) return NativeKernelsFor<kCardlessAvx512>();
  if (isa >= kCardlessAvx2) return NativeKernelsFor<kCardlessAvx2>();
  return NativeKernelsFor<kCardlessBaseline>();
}

}  // namespace

Compiler::Compiler(CardlessIsa isa, CompileMode mode)
    : isa_(isa),
      generates_(mode == CompileMode::kJit && isa >= kCardlessAvx2),
      native_(NativeKernelsAtMost(isa)),
      code_(isa, kCodeCacheBytes) {}

absl::StatusOr<std::shared_ptr<const Loop>> Compiler::GetLoop(
    const LoopSpec& spec, std::string_view op) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = loops_.find(spec); found != loops_.end()) {
    return found->second;
  }
  std::shared_ptr<const Loop> loop;
  if (generates_) {
    ABSL_ASSIGN_OR_RETURN(jit::Program program, Trace(spec));
    ABSL_ASSIGN_OR_RETURN(auto code, Generate(std::move(program), op));
    loop = MakeGeneratedLoop(std::move(code));
  } else {
    loop = MakePrecompiledLoop(spec, native_);
  }
  // The code cache still has what is in use, so starting over costs little.
  if (loops_.size() == kMaxLoops) loops_.clear();
  loops_.emplace(spec, loop);
  return loop;
}

absl::StatusOr<Microkernel> Compiler::GetMicrokernel(const jit::GemmTile& tile,
                                                     std::string_view op) {
  if (!generates_) return Microkernel{native_.gemm(tile), nullptr};
  ABSL_ASSIGN_OR_RETURN(auto code, Generate(tile, op));
  return Microkernel{code->As<jit::GemmFunction>(), std::move(code)};
}

jit::CodeOrError Compiler::Generate(const jit::CodeCache::Source& source,
                                    std::string_view op) {
  ABSL_ASSIGN_OR_RETURN(auto code, code_.Get(source));
  NoteCode(op, source, *code);
  return code;
}

}  // namespace cardless::launch
