// Dispatches on the size of an element. Code that only moves elements does not
// need to know their dtype.

#ifndef CARDLESS_OPS_LIB_COMMON_WORDS_H_
#define CARDLESS_OPS_LIB_COMMON_WORDS_H_

#include <cstdint>

#include "core/plugin/dtype.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Calls `body.template operator()<Word>()`, where Word is the unsigned integer
// type with the size of `dtype`.
void VisitWord(Dtype dtype, auto body) {
  const int size = SizeOf(dtype);
  if (size == 1) body.template operator()<uint8_t>();
  if (size == 2) body.template operator()<uint16_t>();
  if (size == 4) body.template operator()<uint32_t>();
  if (size == 8) body.template operator()<uint64_t>();
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_WORDS_H_
