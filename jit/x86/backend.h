// The JIT backend for x86-64.

#ifndef CARDLESS_JIT_X86_BACKEND_H_
#define CARDLESS_JIT_X86_BACKEND_H_

#include <memory>

#include "core/plugin/abi.h"
#include "jit/backend.h"

namespace cardless::jit {

// Returns null if `features` lacks AVX2, which the generated code needs.
std::unique_ptr<const Backend> NewX86Backend(CardlessFeatures features);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_X86_BACKEND_H_
