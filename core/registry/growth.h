// The ABI's growth rule: a plugin that was built against an earlier abi.h gives
// shorter structs, and the host reads the fields that they lack as zero. The
// host reads no growing struct of a plugin's except through this file.

#ifndef CARDLESS_CORE_REGISTRY_GROWTH_H_
#define CARDLESS_CORE_REGISTRY_GROWTH_H_

#include <cstring>

#include "core/plugin/abi.h"

namespace cardless::registry {

// A copy of `given` at the host's size. `given` may end before a whole Struct
// does, so no other byte of it is touched.
template <typename Struct>
Struct AtFullSize(const Struct* given) {
  Struct full;
  // A copy of constant size takes only a few instructions.
  if (given->struct_size >= sizeof full) {
    std::memcpy(&full, given, sizeof full);
  } else {
    std::memset(&full, 0, sizeof full);
    std::memcpy(&full, given, given->struct_size);
  }
  return full;
}

// The same for a formula, whose address keys the host's caches. So a short one
// always gives the same copy, which is never freed. Null stays null.
// Thread-safe.
const CardlessFormula* LastingAtFullSize(const CardlessFormula* given);

}  // namespace cardless::registry

#endif  // CARDLESS_CORE_REGISTRY_GROWTH_H_
