// PyTorch's type promotion, for plans that no formula does it for.

#ifndef CARDLESS_OPS_LIB_COMMON_PROMOTION_H_
#define CARDLESS_OPS_LIB_COMMON_PROMOTION_H_

#include "core/plugin/dtype.h"
#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// 0 for bool, 1 for integers and 2 for floats.
constexpr int CategoryOf(Dtype dtype) {
  return IsFloat(dtype) ? 2 : dtype == kCardlessBool ? 0 : 1;
}

constexpr Dtype PromotedDtype(Dtype a, Dtype b) {
  if (CategoryOf(a) != CategoryOf(b))
    return CategoryOf(a) > CategoryOf(b) ? a : b;
  if (a == b || SizeOf(a) != SizeOf(b)) return SizeOf(a) > SizeOf(b) ? a : b;
  return IsFloat(a) ? kCardlessF32 : kCardlessI16;
}

// Against dimensions, a tensor of rank 0 counts only if its category is higher.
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
