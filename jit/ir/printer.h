// Prints what the JIT compiles, for `cardless jit-dump` and for error messages.

#ifndef CARDLESS_JIT_IR_PRINTER_H_
#define CARDLESS_JIT_IR_PRINTER_H_

#include <string>

#include "jit/ir/microkernel.h"
#include "jit/ir/program.h"

namespace cardless::jit {

// Prints a line for each operand, and then one for each instruction.
std::string Print(const Program& program);
std::string Print(const GemmTile& tile);
std::string Print(const DotTile& tile);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_IR_PRINTER_H_
