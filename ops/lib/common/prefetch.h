// Asks for memory before a kernel needs it, where the CPU cannot foresee that.

#ifndef CARDLESS_OPS_LIB_COMMON_PREFETCH_H_
#define CARDLESS_OPS_LIB_COMMON_PREFETCH_H_

#include <cstdint>

#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
void Prefetch(const T* first, int64_t count) {
  constexpr int64_t kCacheLine = 64;
  for (int64_t i = 0; i < count; i += kCacheLine / sizeof(T))
    __builtin_prefetch(first + i);
}

// Keeps a loop ahead of the array that it reads, when it does too much between
// two loads for the CPU to run far enough ahead by itself.
inline void PrefetchAhead(const void* element) {
  __builtin_prefetch(static_cast<const char*>(element) + 2048);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_PREFETCH_H_
