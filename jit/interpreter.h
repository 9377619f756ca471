#ifndef CARDLESS_JIT_INTERPRETER_H_
#define CARDLESS_JIT_INTERPRETER_H_

#include <cstdint>

#include "jit/program.h"

namespace cardless::jit {

// Runs `program` one element at a time. This defines what it means: generated
// code gives the same bits, but for the sign and payload of a NaN.
void Interpret(const Program& program, const Cursor* cursors, int64_t rows,
               int64_t columns);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_INTERPRETER_H_
