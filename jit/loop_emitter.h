#ifndef CARDLESS_JIT_LOOP_EMITTER_H_
#define CARDLESS_JIT_LOOP_EMITTER_H_

#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/program.h"

namespace cardless::jit {

// A LoopFunction: the loops over rows and columns, with the program inlined.
CodeOrError Compile(const Program& program, CardlessIsa isa);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_LOOP_EMITTER_H_
