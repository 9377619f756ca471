#ifndef CARDLESS_OPS_REDUCTION_PLANS_H_
#define CARDLESS_OPS_REDUCTION_PLANS_H_

#include "core/plugin/dims.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The plan of amax and amin.
template <typename Op>
struct Extremum {
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim) {
    const ReducedDims reduced(call, self, dims, keepdim);
    reduced.CheckNotEmpty();
    return reduced.Apply<Op>(self.dtype());
  }
};

// The plan of an overload that takes no `dim`.
template <typename Dims>
struct OverAll {
  static Tensor Plan(Call call, Tensor self) {
    return Dims::Plan(call, self, {}, false);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_REDUCTION_PLANS_H_
