// Splits the input of a gated linear unit, such as GLU or SwiGLU, in two.

#ifndef CARDLESS_OPS_LIB_ACTIVATION_GATED_PARTS_H_
#define CARDLESS_OPS_LIB_ACTIVATION_GATED_PARTS_H_

#include <cstdint>

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The value and the gate are views of the two halves of `whole` along `dim`.
struct GatedParts {
  GatedParts(Call call, Tensor whole, int64_t dim, bool gate_is_first = false) {
    call.Check(whole.rank() > 0,
               "a gated unit does not support 0-dimensional tensors");
    const int wrapped = call.WrapDim(dim, whole.rank());
    const int64_t half = whole.size(wrapped) / 2;
    call.Check(whole.size(wrapped) % 2 == 0,
               "Halving dimension must be even, but dimension ", wrapped,
               " is size ", whole.size(wrapped));
    value = whole.Narrow(wrapped, gate_is_first ? half : 0, half);
    gate = whole.Narrow(wrapped, gate_is_first ? 0 : half, half);
  }

  Tensor value;
  Tensor gate;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ACTIVATION_GATED_PARTS_H_
