#include "sim/host_cpu.h"

#include <xmmintrin.h>

#include <cstddef>

namespace cardless::sim {

DefaultFloatMode::DefaultFloatMode() : saved_(_mm_getcsr()) {
  _mm_setcsr(_MM_MASK_MASK);
}

DefaultFloatMode::~DefaultFloatMode() { _mm_setcsr(saved_); }

void PrefetchForWrite(const void* data, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  // The compiler would not emit this instruction for baseline x86-64, though
  // every such CPU accepts it.
  for (size_t i = 0; i < bytes; i += kCacheLine)
    asm("prefetchw %0" : : "m"(static_cast<const char*>(data)[i]));
}

}  // namespace cardless::sim
