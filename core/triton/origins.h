// Finds the parameters that each pointer of a kernel may derive from. An access
// is checked against those tensors alone, and a launch knows beforehand which
// tensors it reads and which it writes.

#ifndef CARDLESS_CORE_TRITON_ORIGINS_H_
#define CARDLESS_CORE_TRITON_ORIGINS_H_

#include <vector>

#include "core/triton/module.h"

namespace cardless::triton {

// This origin stands for an address that was loaded or made from an integer.
inline constexpr int kAnywhere = -1;

// The indices of parameters, and perhaps kAnywhere.
using Origins = std::vector<int>;

// Returns the origins of each of the module's values.
std::vector<Origins> FindOrigins(const Module& module);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_ORIGINS_H_
