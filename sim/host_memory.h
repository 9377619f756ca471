// How much memory the host has for its cards, which may be larger than it is.

#ifndef CARDLESS_SIM_HOST_MEMORY_H_
#define CARDLESS_SIM_HOST_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sim/launch.h"
#include "sim/mutex.h"
#include "sim/stream.h"

namespace cardless::sim {

// Gives the bytes that the process could still get, with swap and within its
// control groups. `root` is the folder that has /proc and /sys.
int64_t HostBytesLeft(const std::string& root = "");

// Makes the error "The host is out of memory", with `detail` and advice.
absl::Status HostOutOfMemory(std::string_view detail);
// Makes that error for a kernel that threw std::bad_alloc.
inline absl::Status NoWorkingMemory() {
  return HostOutOfMemory("the kernel's working memory does not fit");
}

// Linux kills a process that writes more than the host has. So a launch is
// admitted only if there is room for the pages that it and those queued before
// it would touch first. Thread-safe.
class HostBudget {
 public:
  explicit HostBudget(int64_t (*bytes_left)() = [] { return HostBytesLeft(); })
      : bytes_left_(bytes_left) {}

  // Call it just before `launch` is queued on `stream`.
  absl::Status Admit(const Stream& stream, const Launch& launch);

 private:
  struct Write {
    int64_t bytes;
    const Stream* stream;
    uint64_t sequence;
  };

  absl::Status Recount(std::string_view op, std::byte* data, int64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  int64_t (*const bytes_left_)();
  // The bytes that may be written before the host is asked again.
  std::atomic<int64_t> credit_ = 0;
  Mutex mutex_;
  std::map<std::byte*, Write> queued_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_HOST_MEMORY_H_
