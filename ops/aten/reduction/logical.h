// The plans that `all` and `any` share.

#ifndef CARDLESS_OPS_ATEN_REDUCTION_LOGICAL_H_
#define CARDLESS_OPS_ATEN_REDUCTION_LOGICAL_H_

#include <cstdint>

#include "core/plugin/reduction.h"
#include "ops/aten/reduction/plans.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// kAll selects `all` instead of `any`.
template <bool kAll>
struct Logical : Reduction<kBools> {
  template <typename V>
  static V Init() {
    return kAll ? 1 : 0;
  }
  static auto Combine(auto a, auto b) { return kAll ? a & b : a | b; }

  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim) {
    const ReducedDims reduced(call, self, dims, keepdim);
    const Dtype dtype = RequestedDtype(
        call, {}, self.dtype() == kCardlessU8 ? kCardlessU8 : kCardlessBool);
    call.Check(dtype == kCardlessBool || dtype == kCardlessU8,
               "only supports bool tensor for result, got: ", dtype);
    return reduced.ApplyTo<Logical>(reduced.Result(0, dtype), kCardlessBool);
  }
};

// Adapts the plan of `Dims`, which takes a list of dimensions, to an overload
// that takes one.
template <typename Dims>
struct AlongOne {
  static Tensor Plan(Call call, Tensor self, int64_t dim, bool keepdim) {
    return Dims::Plan(call, self, {dim}, keepdim);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REDUCTION_LOGICAL_H_
