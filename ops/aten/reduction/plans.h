// Plans that several of the simple reductions share.

#ifndef CARDLESS_OPS_ATEN_REDUCTION_PLANS_H_
#define CARDLESS_OPS_ATEN_REDUCTION_PLANS_H_

#include <optional>

#include "core/plugin/dims.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// This is the plan of amax and amin.
template <typename Op>
struct Extremum {
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim) {
    const ReducedDims reduced(call, self, dims, keepdim);
    reduced.CheckNotEmpty();
    return reduced.Apply<Op>(self.dtype());
  }
};

// This is the plan of sum and prod, which promote integers to int64 by default.
template <typename Op>
struct Accumulation {
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim,
                     std::optional<Dtype> dtype) {
    const Dtype natural = IsFloat(self.dtype()) ? self.dtype() : kCardlessI64;
    return ReducedDims(call, self, dims, keepdim)
        .Apply<Op>(RequestedDtype(call, dtype, natural));
  }
};

// Adapts the plan of `Dims` to an overload that reduces over all dimensions.
template <typename Dims>
struct OverAll {
  static Tensor Plan(Call call, Tensor self) {
    return Dims::Plan(call, self, {}, false);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REDUCTION_PLANS_H_
