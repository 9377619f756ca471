// One emitter for each kind of Source. All of them need at least AVX2.

#ifndef CARDLESS_JIT_X86_EMITTERS_H_
#define CARDLESS_JIT_X86_EMITTERS_H_

#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/ir/microkernel.h"
#include "jit/ir/program.h"

namespace cardless::jit {

// Emits the loops over rows and columns, with the program inlined in them.
CodeOrError EmitX86(const Program& program, CardlessFeatures features);

// Returns an error if the tile does not fit in the registers, or if its dtypes
// need an instruction that `features` lacks.
CodeOrError EmitX86(const GemmTile& tile, CardlessFeatures features);

CodeOrError EmitX86(const DotTile& tile, CardlessFeatures features);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_X86_EMITTERS_H_
