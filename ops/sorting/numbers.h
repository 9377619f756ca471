#ifndef CARDLESS_OPS_SORTING_NUMBERS_H_
#define CARDLESS_OPS_SORTING_NUMBERS_H_

#include "core/plugin/export.h"
#include "ops/indexing/operands.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A Scalar argument as a tensor of rank 0, which promotes as it does.
inline Tensor AsTensor(Call call, Value number) {
  return Filled(call, number.dtype(), {}, number);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_SORTING_NUMBERS_H_
