#ifndef CARDLESS_OPS_ATEN_REDUCTION_PLANS_H_
#define CARDLESS_OPS_ATEN_REDUCTION_PLANS_H_

#include <optional>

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

// The plan of a sum or a product, for which integers widen.
template <typename Op>
struct Accumulation {
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim,
                     std::optional<Dtype> dtype) {
    const Dtype natural = IsFloat(self.dtype()) ? self.dtype() : kCardlessI64;
    return ReducedDims(call, self, dims, keepdim)
        .Apply<Op>(RequestedDtype(call, dtype, natural));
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

#endif  // CARDLESS_OPS_ATEN_REDUCTION_PLANS_H_
