#include "core/launch/compiler.h"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "core/launch/architecture.h"
#include "core/launch/kernels.h"
#include "core/launch/listings.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using Clock = std::chrono::steady_clock;

// Most kernels take one page, so this holds about 8,000 of them.
constexpr size_t kCodeCacheBytes = 32 * sim::kMiB;
constexpr size_t kMaxLoops = 4096;

Compiler::LoopOrError FindOrMake(auto& loops, const auto& key, auto make) {
  if (const auto found = loops.find(key); found != loops.end())
    return found->second;
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Loop> loop, make());
  // The code cache keeps the machine code, so refilling the map costs little.
  if (loops.size() == kMaxLoops) loops.clear();
  loops.emplace(key, loop);
  return loop;
}

}  // namespace

Compiler::Compiler(CardlessFeatures features, CompileMode mode)
    : features_(features),
      native_(NativeKernelsFor(features)),
      code_(JitBackendFor(features), kCodeCacheBytes),
      generates_(mode == CompileMode::kJit && code_.has_backend()) {}

bool Compiler::IsRefused(const absl::Status& status) {
  if (!absl::IsUnavailable(status)) return false;
  std::call_once(refused_, [&] {
    refusal_ = status;
    generates_ = false;
    refusal_is_unreported_ = true;
  });
  return true;
}

void Compiler::Probe() {
  // The byte is only mapped and never run, so its value does not matter.
  static constexpr uint8_t kAnyByte[] = {0};
  if (generates_)
    std::call_once(probed_,
                   [&] { IsRefused(jit::Code::Load(kAnyByte).status()); });
}

absl::Status Compiler::TakeRefusal() {
  return refusal_is_unreported_ && refusal_is_unreported_.exchange(false)
             ? refusal_
             : absl::OkStatus();
}

absl::Status TakeJitRefusal(Compiler& compiler) {
  return compiler.TakeRefusal();
}

Compiler::LoopOrError Compiler::GetLoop(const LoopSpec& spec,
                                        std::string_view op) {
  const sim::MutexLock lock(mutex_);
  return FindOrMake(loops_, spec, [&]() -> LoopOrError {
    if (generates_) {
      Link link = {spec};
      std::iota(link.wires.begin(), link.wires.end(), 0);
      LoopOrError loop = Generate(Chain{link}, {&op, 1});
      if (!IsRefused(loop.status())) return loop;
    }
    return MakePrecompiledLoop(spec, native_);
  });
}

Compiler::LoopOrError Compiler::GetLoop(const Chain& chain,
                                        std::span<const std::string_view> ops) {
  const sim::MutexLock lock(mutex_);
  return FindOrMake(chains_, chain, [&]() -> LoopOrError {
    return generates_ ? Generate(chain, ops)
                      : MakePrecompiledLoop(chain, native_);
  });
}

Compiler::LoopOrError Compiler::Generate(
    const Chain& chain, std::span<const std::string_view> ops) {
  const Clock::time_point start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const jit::Source source, Trace(chain));
  tracing_nanoseconds_ +=
      std::chrono::nanoseconds(Clock::now() - start).count();
  ABSL_ASSIGN_OR_RETURN(auto code, code_.Get(source));
  for (const std::string_view op : ops) NoteCode(op, source, *code);
  return MakeGeneratedLoop(chain, std::move(code));
}

template <typename Function>
absl::StatusOr<Microkernel<Function>> Compiler::Generate(
    const jit::Source& tile, std::string_view op) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const jit::Code> code,
                        code_.Get(tile));

  NoteCode(op, tile, *code);
  return Microkernel<Function>{code->As<Function>(), code};
}

absl::StatusOr<Microkernel<jit::GemmFunction>> Compiler::GetMicrokernel(
    const jit::GemmTile& tile, std::string_view op) {
  if (generates_) {
    auto kernel = Generate<jit::GemmFunction>(tile, op);
    if (!IsRefused(kernel.status())) return kernel;
  }
  return Microkernel<jit::GemmFunction>{native_.gemm(tile)};
}

absl::StatusOr<Microkernel<jit::DotFunction>> Compiler::GetMicrokernel(
    const jit::DotTile& tile, std::string_view op) {
  if (generates_) {
    auto kernel = Generate<jit::DotFunction>(tile, op);
    if (!IsRefused(kernel.status())) return kernel;
  }
  return Microkernel<jit::DotFunction>{native_.dot(tile)};
}

}  // namespace cardless::launch
