// The formula that applies a dropout mask, in the forward and backward passes.

#ifndef CARDLESS_OPS_LIB_RANDOM_DROPOUT_H_
#define CARDLESS_OPS_LIB_RANDOM_DROPOUT_H_

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct MaskAndScale : Pointwise<2, Promote::kFloat> {
  static auto Apply(auto x, auto mask, auto scale) { return x * mask * scale; }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RANDOM_DROPOUT_H_
