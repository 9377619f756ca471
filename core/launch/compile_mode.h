#ifndef CARDLESS_CORE_LAUNCH_COMPILE_MODE_H_
#define CARDLESS_CORE_LAUNCH_COMPILE_MODE_H_

#include <cstdint>

namespace cardless::launch {

enum class CompileMode : uint8_t { kPrecompiled, kJit };

class Compiler;

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_COMPILE_MODE_H_
