// Executable memory for generated code.

#ifndef CARDLESS_JIT_CODE_H_
#define CARDLESS_JIT_CODE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

namespace cardless::jit {

inline constexpr int64_t kCacheLine = 64;

// Owns machine code in pages of its own. The pages are never writable and
// executable at the same time.
class Code {
 public:
  // Copies `bytes`, which have to be position-independent, into executable
  // memory. Returns kUnavailable if the system forbids such memory.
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
