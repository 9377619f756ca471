// PyTorch's type promotion rules, for plans that do not get them from Map().

#ifndef CARDLESS_OPS_LIB_COMMON_PROMOTION_H_
#define CARDLESS_OPS_LIB_COMMON_PROMOTION_H_

#include "core/plugin/dtype.h"
#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns 0 for bool, 1 for integers and 2 for floating-point dtypes.
constexpr int CategoryOf(Dtype dtype) {
  return IsFloat(dtype) ? 2 : dtype == kCardlessBool ? 0 : 1;
}

constexpr Dtype PromotedDtype(Dtype a, Dtype b) {
  if (CategoryOf(a) != CategoryOf(b))
    return CategoryOf(a) > CategoryOf(b) ? a : b;
  if (a == b || SizeOf(a) != SizeOf(b)) return SizeOf(a) > SizeOf(b) ? a : b;
  return IsFloat(a) ? kCardlessF32 : kCardlessI16;
}

// When only one of two tensors has rank 0, its dtype matters only if it belongs
// to a higher category than the other's.
inline Dtype PromotedDtype(Layout a, Layout b) {
  if ((a.rank() == 0) != (b.rank() == 0) &&
      CategoryOf(a.dtype()) == CategoryOf(b.dtype())) {
    return a.rank() == 0 ? b.dtype() : a.dtype();
  }
  return PromotedDtype(a.dtype(), b.dtype());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_PROMOTION_H_
