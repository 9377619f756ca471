// How the sanitizer learns that the host is about to touch protected memory.
//
// An instruction faults, and is then run alone with the protection lifted. A
// system call would not fault but fail with EFAULT, so the C library's
// functions that give the kernel a buffer are wrapped.

#ifndef CARDLESS_CORE_TOOLS_SANITIZER_HOST_ACCESS_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_HOST_ACCESS_H_

#include <cstddef>
#include <cstdint>

namespace cardless::tools::sanitizer {

struct Access {
  bool operator==(const Access&) const = default;

  std::byte* data;
  int64_t bytes;
  bool writes;
};

// Both run on the thread that makes the access.
struct AccessHandlers {
  // Returns whether the memory is watched, and then keeps it accessible until
  // `after` is called. For any other memory it has to be async-signal-safe.
  bool (*before)(const Access& access);
  void (*after)(const Access& access);
};

// Reports the first byte of each access that faults. The handlers go in front
// of any others for SIGSEGV and SIGTRAP, unless they are there already.
void WatchFaults(AccessHandlers handlers);

// Reports the buffers of system calls, from now on. Call it once.
void WatchSystemCalls(AccessHandlers handlers);

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_HOST_ACCESS_H_
