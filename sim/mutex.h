// A std::mutex whose uses clang-tidy checks against ABSL_GUARDED_BY. libstdc++
// does not annotate its own, and absl::Mutex would add a dozen libraries to the
// wheel.

#ifndef CARDLESS_SIM_MUTEX_H_
#define CARDLESS_SIM_MUTEX_H_

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace cardless::sim {

class ABSL_LOCKABLE Mutex {
 private:
  friend class MutexLock;
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : lock_(mutex.mutex_) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  const std::scoped_lock<std::mutex> lock_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_MUTEX_H_
