#ifndef CARDLESS_JIT_CODE_CACHE_H_
#define CARDLESS_JIT_CODE_CACHE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <variant>

#include "absl/container/linked_hash_map.h"
#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/dot_emitter.h"
#include "jit/gemm_emitter.h"
#include "jit/program.h"

namespace cardless::jit {

// Compiles at first use, and keeps the most recently used code up to a number
// of bytes. Evicted code lives on while someone holds it. Thread-safe.
class CodeCache {
 public:
  using Source = std::variant<Program, GemmTile, DotTile>;

  // `isa` is AVX2 or above.
  CodeCache(CardlessIsa isa, size_t capacity_bytes)
      : isa_(isa), capacity_bytes_(capacity_bytes) {}

  // What Compile() gives for that kind of source.
  CodeOrError Get(const Source& source);

  int64_t compiles() const { return compiles_; }
  std::chrono::nanoseconds time() const {
    return std::chrono::nanoseconds(nanoseconds_);
  }

 private:
  const CardlessIsa isa_;
  const size_t capacity_bytes_;
  std::atomic<int64_t> compiles_ = 0;
  std::atomic<int64_t> nanoseconds_ = 0;

  std::mutex mutex_;
  // The least recently used comes first.
  absl::linked_hash_map<Source, std::shared_ptr<const Code>> entries_;
  size_t bytes_ = 0;
};

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_CODE_CACHE_H_
