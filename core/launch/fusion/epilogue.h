// Fuses pointwise formulas into a GEMM, as its epilogue.

#ifndef CARDLESS_CORE_LAUNCH_FUSION_EPILOGUE_H_
#define CARDLESS_CORE_LAUNCH_FUSION_EPILOGUE_H_

#include <memory>
#include <optional>

#include "core/launch/fusion/wiring.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/contraction.h"

namespace cardless::launch {

// Returns the dimensions of a GEMM's C in the order in which its epilogue walks
// them: columns, rows, and then the batch. Returns nullopt if the rows or the
// columns of C are not evenly spaced.
std::optional<Space> EpilogueSpace(const Contraction& contraction);

// Returns a kernel that computes `gemm` and hands its accumulators to `loop`
// instead of storing them. The kernel's launch has to have `operands`, which
// are the loop's. Returns null if fusing would be slower.
std::shared_ptr<const sim::Kernel> WithEpilogue(
    const sim::Launch& gemm, std::shared_ptr<const Loop> loop,
    const sim::Operands& operands);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_EPILOGUE_H_
