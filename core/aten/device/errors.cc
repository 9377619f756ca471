#include "core/aten/device/errors.h"

#include <c10/util/Exception.h>

#include <exception>
#include <string>
#include <utility>

namespace cardless::aten {
namespace {

thread_local std::exception_ptr interruption;

}  // namespace

absl::Status Interrupted(std::exception_ptr exception) {
  interruption = std::move(exception);
  return absl::CancelledError("the wait was interrupted");
}

void Throw(const absl::Status& status) {
  if (absl::IsCancelled(status) && interruption) {
    std::rethrow_exception(std::exchange(interruption, nullptr));
  }
  const std::string message(status.message());
  switch (status.code()) {
    case absl::StatusCode::kResourceExhausted:
      C10_THROW_ERROR(OutOfMemoryError, message);
    case absl::StatusCode::kOutOfRange:
      C10_THROW_ERROR(IndexError, message);
    case absl::StatusCode::kUnimplemented:
      C10_THROW_ERROR(NotImplementedError, message);
    default:
      C10_THROW_ERROR(Error, message);
  }
}

}  // namespace cardless::aten
