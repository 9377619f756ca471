// The plan that clamp, clamp_min and clamp_max share.

#ifndef CARDLESS_OPS_ATEN_SELECTION_BOUNDS_H_
#define CARDLESS_OPS_ATEN_SELECTION_BOUNDS_H_

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct AtLeast {
  static auto Apply(auto x, auto min) { return Maximum(x, min); }
};

struct AtMost {
  static auto Apply(auto x, auto max) { return Minimum(x, max); }
};

struct Between {
  static auto Apply(auto x, auto min, auto max) {
    return Minimum(Maximum(x, min), max);
  }
};

template <typename Formula, typename Kind>
struct Bounded : Formula, Kind {};

// Tensor bounds take part in type promotion. Scalar bounds promote `self` only
// if they belong to a higher category, and otherwise have to fit its dtype.
template <typename Formula>
Tensor Bound(Call call, Tensor self, auto... bounds) {
  const Tensor out = call.Destination();
  if ((call.TensorOf(bounds) || ...)) {
    return Map<Bounded<Formula, Pointwise<1 + sizeof...(bounds)>>>(
        call, {self, bounds...}, out);
  }
  if (!IsFloat(self.dtype()) && (IsFloat(bounds.dtype()) || ...)) {
    return Map<Bounded<Formula, Pointwise<1, Promote::kFloat>>>(
        call, {self, bounds...}, out);
  }
  if (self.dtype() == kCardlessBool &&
      ((bounds.dtype() != kCardlessBool) || ...))
    self = call.Cast(self, kCardlessI64);
  return Map<Bounded<Formula, Pointwise<1, Promote::kExact>>>(
      call, {self, bounds...}, out);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SELECTION_BOUNDS_H_
