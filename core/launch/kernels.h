// The six kinds of launch. Each function takes a launch that has its operands,
// may rearrange their dimensions, and gives it a kernel. Operands that are
// written have at least one element.

#ifndef CARDLESS_CORE_LAUNCH_KERNELS_H_
#define CARDLESS_CORE_LAUNCH_KERNELS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/launch/compile_mode.h"
#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::launch {

// The operands are the target and the source, of the same sizes. The copy
// casts.
void PlanCopy(const Compiler& compiler, sim::Launch& launch);

// The operands are the formula's inputs and then its outputs, of the same sizes
// and already coalesced. Captured ones have the lane type of `common`.
absl::Status PlanPointwise(Compiler& compiler, const CardlessFormula& formula,
                           Dtype common, sim::Launch& launch);

// The operands are the inputs, of the same sizes; the captured parameters; and
// the output, which has size 1 along the reduced dimensions.
absl::Status PlanReduction(Compiler& compiler, const CardlessReduce& reduce,
                           sim::Launch& launch);

// The operands are those of `rows.values` that are not None, each with its own
// sizes. Captured ones have the lane type. A written one may be empty.
absl::Status PlanRows(Compiler& compiler, const CardlessRows& rows,
                      sim::Launch& launch);

struct ContractionRanks {
  int batch;
  int rows;
  int depth;
};

// The operands are a, b, c, and the addend if there is one. See
// CardlessContract.
absl::Status PlanContraction(Compiler& compiler, ContractionRanks ranks,
                             sim::Launch& launch);

// The operands are those of the request's tensors that are not null.
void PlanCustom(Compiler& compiler, const CardlessLaunch& request,
                sim::Launch& launch);

// Calls Compiler::TakeRefusal(), for the layers that do not see that class.
absl::Status TakeJitRefusal(Compiler& compiler);

// These are the services that the host's table offers to a custom kernel while
// it runs.
void ParallelFor(CardlessRun* run, int64_t count, int64_t cost,
                 void (*body)(void* context, int64_t begin, int64_t end),
                 void* context);
void DrawBits(CardlessRun* run, int64_t first, int64_t count, uint32_t* words);
void* TakeScratch(CardlessRun* run, int64_t bytes);
void Multiply(CardlessRun* run, const CardlessMatrix* c,
              const CardlessMatrix* a, const CardlessMatrix* b,
              bool accumulate);
void FailRun(CardlessRun* run, absl::Status error);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_KERNELS_H_
