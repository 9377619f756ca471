// What the JIT compiles, as text for people.

#ifndef CARDLESS_JIT_PRINTER_H_
#define CARDLESS_JIT_PRINTER_H_

#include <string>

#include "jit/gemm_emitter.h"
#include "jit/program.h"

namespace cardless::jit {

// A line for each operand, and then for each instruction.
std::string Print(const Program& program);
std::string Print(const GemmTile& tile);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_PRINTER_H_
