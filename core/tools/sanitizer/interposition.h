// Replaces functions of the C library for the whole process, as LD_PRELOAD
// would have if it had been set at the start.

#ifndef CARDLESS_CORE_TOOLS_SANITIZER_INTERPOSITION_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_INTERPOSITION_H_

#include <cstdint>
#include <span>
#include <string_view>

namespace cardless::tools::sanitizer {

struct Interposer {
  std::string_view name;
  uintptr_t replacement;
  // Receives the address of the replaced function, before any call is diverted.
  uintptr_t* original;
};

// Diverts the calls of every library, including those that are loaded later,
// and the results of dlsym(). Calls within the library that defines a function
// are not diverted. A name that no library defines is skipped.
void Interpose(std::span<const Interposer> interposers);

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_INTERPOSITION_H_
