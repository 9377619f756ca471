// The one place where an absl::Status becomes one of PyTorch's exceptions.

#ifndef CARDLESS_CORE_ATEN_DEVICE_ERRORS_H_
#define CARDLESS_CORE_ATEN_DEVICE_ERRORS_H_

#include <exception>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace cardless::aten {

[[noreturn]] void Throw(const absl::Status& status);

inline void Check(const absl::Status& status) {
  if (!status.ok()) Throw(status);
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Gives a status that carries `exception` through the layers that use no
// exceptions. Throw() on the same thread then rethrows it.
absl::Status Interrupted(std::exception_ptr exception);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_ERRORS_H_
