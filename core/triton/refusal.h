// Reading and lowering a kernel are deep recursions in which nearly every call
// can meet bad input. They therefore throw a Refusal, and Kernel::Load() turns
// it into a status. No exception leaves this folder.

#ifndef CARDLESS_CORE_TRITON_REFUSAL_H_
#define CARDLESS_CORE_TRITON_REFUSAL_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace cardless::triton {

struct Refusal {
  absl::Status status;
};

// Refuses IR that Triton's verifier would have refused too.
inline void Require(bool condition, std::string_view expected) {
  if (condition) return;
  throw Refusal{absl::InvalidArgumentError(
      absl::StrCat("The kernel's IR is malformed: expected ", expected))};
}

// Refuses valid IR that the executor does not implement.
[[noreturn]] void Unsupported(const auto&... construct) {
  throw Refusal{absl::UnimplementedError(
      absl::StrCat("cardless does not implement ", construct...))};
}

template <typename T>
T OrRefuse(absl::StatusOr<T> result) {
  if (!result.ok()) throw Refusal{result.status()};
  return *std::move(result);
}

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_REFUSAL_H_
