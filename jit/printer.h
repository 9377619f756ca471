// What the JIT compiles, as text for people.

#ifndef CARDLESS_JIT_PRINTER_H_
#define CARDLESS_JIT_PRINTER_H_

#include <string>

#include "jit/dot_emitter.h"
#include "jit/gemm_emitter.h"
#include "jit/program.h"

namespace cardless::jit {

// A line for each operand, and then for each instruction.
std::string Print(const Program& program);
std::string Print(const GemmTile& tile);
std::string Print(const DotTile& tile);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_PRINTER_H_
