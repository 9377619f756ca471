// The norms that the renorm operators limit.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_SLICE_NORMS_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_SLICE_NORMS_H_

#include <cstdint>

#include "core/plugin/invoke.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the arguments of renorm, and returns the norm of each slice along
// `dim`. The result has the rank of `self`.
inline Tensor SliceNorms(Call call, Tensor self, double order, int64_t dim,
                         double most) {
  // Unlike the CPU, Ascend takes the order 0, which counts nonzero elements.
  call.Check(order >= 0, "non-positive-norm not supported");
  call.Check(most >= 0, "expected maxnorm to be >= 0 but got ", most);
  call.Check(self.rank() > 1, "input needs at least 2 dimensions, got ",
             self.rank());
  Shape others;
  for (int other = 0; other < self.rank(); ++other) {
    if (other != call.WrapDim(dim, self.rank())) others.push_back(other);
  }
  return Invoke(call, "aten::linalg_vector_norm", self, order, others, true,
                LaneType(self.dtype()));
}

// renorm adds this epsilon to a norm before it divides by it.
inline constexpr double kNormGuard = 1e-7;

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_SLICE_NORMS_H_
