#ifndef CARDLESS_JIT_CODE_H_
#define CARDLESS_JIT_CODE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/plugin/abi.h"

namespace cardless::jit {

inline constexpr int64_t kCacheLine = 64;

// The most that this CPU and its operating system can run.
CardlessIsa HostIsa();
// Some CPUs with AVX-512 have it, and all with AVX512-BF16.
bool HostHasVnni();

// Machine code in pages of its own, which are never writable and executable at
// once.
class Code {
 public:
  // `bytes` has to be position-independent. kUnavailable where the system
  // forbids executable memory.
  static absl::StatusOr<std::shared_ptr<const Code>> Load(
      std::span<const uint8_t> bytes);

  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  template <typename Function>
  Function* As() const {
    return reinterpret_cast<Function*>(pages_);
  }
  size_t mapped_bytes() const { return mapped_bytes_; }

 private:
  Code(void* pages, size_t mapped_bytes)
      : pages_(pages), mapped_bytes_(mapped_bytes) {}

  void* pages_;
  size_t mapped_bytes_;
};

using CodeOrError = absl::StatusOr<std::shared_ptr<const Code>>;

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_CODE_H_
