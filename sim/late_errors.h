#ifndef CARDLESS_SIM_LATE_ERRORS_H_
#define CARDLESS_SIM_LATE_ERRORS_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sim/launch.h"
#include "sim/mutex.h"

namespace cardless::sim {

// The failure of a launch, which happened after its call had returned.
struct LateError {
  Owner owner = kAnyOwner;
  int device = 0;
  int stream = 0;
  uint64_t sequence = 0;
  absl::Status status;
  // What the launch should have written, and all that was computed from that.
  absl::flat_hash_set<AllocationId> spoiled;
  // Other owners that have copied spoiled values to the host.
  std::vector<Owner> readers;
};

// The errors that no wait has returned yet. Thread-safe.
class LateErrors {
 public:
  // `on_change` is called with Describe()'s new text, under this object's lock.
  explicit LateErrors(void (*on_change)(std::string_view))
      : on_change_(on_change) {}

  // One bad value often fails several launches. So an owner's errors on one
  // device are joined to the first, and a single wait returns them all.
  // `failed` is the launch, if the error has one.
  void Add(LateError error, const Launch& failed = {});

  // Whether any error is waiting that Spread() has to follow.
  bool any_spoiled() const {
    return any_spoiled_.load(std::memory_order_relaxed);
  }
  // If `launch` reads the results of a failed launch, marks its outputs as
  // spoiled too. If it copies them to the host, its owner becomes a reader of
  // that error, and so does not take those values for good ones.
  void Spread(const Launch& launch);
  // Returns an error that has a reader for which `is_wanted` is true, or else
  // OK. That reader is removed, but the error is kept for its own owner.
  absl::Status TakeAsReader(absl::FunctionRef<bool(Owner)> is_wanted);
  // Removes and returns the oldest error that is wanted, or else OK.
  absl::Status Take(absl::FunctionRef<bool(const LateError&)> is_wanted);
  // Gives the messages of all errors, each on its own lines.
  std::string Describe();

 private:
  std::string DescribeLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteChange() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void (*const on_change_)(std::string_view);
  std::atomic<bool> any_spoiled_ = false;
  // It may be taken with the scheduler's lock held.
  Mutex mutex_;
  std::vector<LateError> errors_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_LATE_ERRORS_H_
