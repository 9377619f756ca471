// The interface between the JIT's users and the code for one architecture.

#ifndef CARDLESS_JIT_BACKEND_H_
#define CARDLESS_JIT_BACKEND_H_

#include <variant>

#include "jit/code.h"
#include "jit/ir/microkernel.h"
#include "jit/ir/program.h"

namespace cardless::jit {

// Everything that the JIT can compile.
using Source = std::variant<Program, GemmTile, DotTile>;

// Generates machine code for one set of CPU features. Each architecture
// implements this in a folder of its own, as jit/x86 does.
class Backend {
 public:
  virtual ~Backend() = default;

  // The code is a LoopFunction for a Program, a GemmFunction for a GemmTile and
  // a DotFunction for a DotTile. Any thread may call this.
  virtual CodeOrError Compile(const Source& source) const = 0;
};

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_BACKEND_H_
