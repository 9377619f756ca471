#ifndef CARDLESS_JIT_CODE_CACHE_H_
#define CARDLESS_JIT_CODE_CACHE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <variant>

#include "absl/container/linked_hash_map.h"
#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/gemm_emitter.h"
#include "jit/program.h"

namespace cardless::jit {

// Compiles at first use, and keeps the most recently used code up to a number
// of bytes. Evicted code lives on while someone holds it. Thread-safe.
class CodeCache {
 public:
  using Source = std::variant<Program, GemmTile>;

  // `isa` is AVX2 or above.
  CodeCache(CardlessIsa isa, size_t capacity_bytes)
      : isa_(isa), capacity_bytes_(capacity_bytes) {}

  // A LoopFunction for a Program, and a GemmFunction for a GemmTile.
  CodeOrError Get(const Source& source);

  int64_t compiles() const { return compiles_; }

 private:
  const CardlessIsa isa_;
  const size_t capacity_bytes_;
  std::atomic<int64_t> compiles_ = 0;

  std::mutex mutex_;
  // The least recently used comes first.
  absl::linked_hash_map<Source, std::shared_ptr<const Code>> entries_;
  size_t bytes_ = 0;
};

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_CODE_CACHE_H_
