#ifndef CARDLESS_JIT_CODE_CACHE_H_
#define CARDLESS_JIT_CODE_CACHE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/container/linked_hash_map.h"
#include "jit/backend.h"
#include "jit/code.h"

namespace cardless::jit {

// Compiles each source at its first use, and keeps the most recently used code
// up to a limit in bytes. Evicted code stays valid for as long as a caller
// holds it. The class is thread-safe.
class CodeCache {
 public:
  // `backend` may be null on a host that has none. Get() must then not be
  // called.
  CodeCache(std::unique_ptr<const Backend> backend, size_t capacity_bytes)
      : backend_(std::move(backend)), capacity_bytes_(capacity_bytes) {}

  bool has_backend() const { return backend_ != nullptr; }

  // Returns what Backend::Compile() returns for `source`.
  CodeOrError Get(const Source& source);

  int64_t compiles() const { return compiles_; }
  std::chrono::nanoseconds time() const {
    return std::chrono::nanoseconds(nanoseconds_);
  }

 private:
  const std::unique_ptr<const Backend> backend_;
  const size_t capacity_bytes_;
  std::atomic<int64_t> compiles_ = 0;
  std::atomic<int64_t> nanoseconds_ = 0;

  // Guards `entries_` and `bytes_`. It is held during a compilation, so that no
  // source is compiled twice. No other lock is taken while it is held.
  std::mutex mutex_;
  // The least recently used entry comes first.
  absl::linked_hash_map<Source, std::shared_ptr<const Code>> entries_;
  size_t bytes_ = 0;
};

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_CODE_CACHE_H_
