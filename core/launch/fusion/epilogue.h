#ifndef CARDLESS_CORE_LAUNCH_FUSION_EPILOGUE_H_
#define CARDLESS_CORE_LAUNCH_FUSION_EPILOGUE_H_

#include <memory>
#include <optional>

#include "core/launch/fusion/wiring.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/contraction.h"

namespace cardless::launch {

// The dimensions of a product's C as its epilogue walks them: columns, rows,
// then the batch. Nothing if a block of sums has no even strides there.
std::optional<Space> EpilogueSpace(const Contraction& contraction);

// A kernel that computes `product`, and hands its sums to `loop` in place of
// storing them. Its launch has `operands`, which are the loop's. Null if that
// would not repay.
std::shared_ptr<const sim::Kernel> WithEpilogue(
    const sim::Launch& product, std::shared_ptr<const Loop> loop,
    const sim::Operands& operands);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_EPILOGUE_H_
