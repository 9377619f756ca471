#ifndef CARDLESS_SIM_LATE_ERRORS_H_
#define CARDLESS_SIM_LATE_ERRORS_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sim/launch.h"

namespace cardless::sim {

// The failure of a launch, which happened after its call had returned.
struct LateError {
  Owner owner = kAnyOwner;
  int device = 0;
  int stream = 0;
  uint64_t sequence = 0;
  absl::Status status;
};

// The errors that no wait has returned yet. Thread-safe.
class LateErrors {
 public:
  // `on_change` is called with Describe()'s new text, under this object's lock.
  explicit LateErrors(void (*on_change)(std::string_view))
      : on_change_(on_change) {}

  // One bad value often fails several launches. So an owner's errors on one
  // device are joined to the first, and a single wait returns them all.
  void Add(LateError error);
  // Removes and returns the oldest error that is wanted, or else OK.
  absl::Status Take(absl::FunctionRef<bool(const LateError&)> is_wanted);
  // The messages of all errors, each on its own lines.
  std::string Describe();

 private:
  std::string DescribeLocked() const;

  void (*const on_change_)(std::string_view);
  std::mutex mutex_;
  std::vector<LateError> errors_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_LATE_ERRORS_H_
