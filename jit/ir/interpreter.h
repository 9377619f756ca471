#ifndef CARDLESS_JIT_IR_INTERPRETER_H_
#define CARDLESS_JIT_IR_INTERPRETER_H_

#include <cstdint>

#include "jit/ir/program.h"

namespace cardless::jit {

// Runs `program` one element at a time. This defines what a program means:
// generated code has to give the same bits, except for the sign and payload of
// a NaN. Only tests use it.
void Interpret(const Program& program, const Cursor* cursors, int64_t rows,
               int64_t columns);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_IR_INTERPRETER_H_
