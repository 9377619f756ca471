// What the scheduler needs of the host's CPU that C++ cannot express. The
// folder of each architecture, such as sim/x86, has the definitions.

#ifndef CARDLESS_SIM_HOST_CPU_H_
#define CARDLESS_SIM_HOST_CPU_H_

#include <cstddef>
#include <cstdint>

namespace cardless::sim {

// While one exists, this thread rounds to nearest and keeps denormals. A result
// must not depend on which thread ran the launch, and the program's own threads
// may be flushing denormals to zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode();

 private:
  const uint32_t saved_;
};

// Asks for the cache lines of these bytes, which this core is about to write.
void PrefetchForWrite(const void* data, size_t bytes);

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_HOST_CPU_H_
