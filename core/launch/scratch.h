#ifndef CARDLESS_CORE_LAUNCH_SCRATCH_H_
#define CARDLESS_CORE_LAUNCH_SCRATCH_H_

#include <cstddef>
#include <cstdint>

namespace cardless::launch {

// A scope for a kernel's temporary host memory, which is aligned for vectors.
// Each thread reuses its memory from one scope to the next, and so avoids page
// faults.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Returns uninitialised memory, which is valid until this thread's innermost
  // scope ends. Throws std::bad_alloc if the host has too little.
  static std::byte* Take(int64_t bytes);

 private:
  int64_t taken_before_;
  size_t overflow_before_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_SCRATCH_H_
