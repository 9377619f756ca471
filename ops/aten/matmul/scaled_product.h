#ifndef CARDLESS_OPS_ATEN_MATMUL_SCALED_PRODUCT_H_
#define CARDLESS_OPS_ATEN_MATMUL_SCALED_PRODUCT_H_

#include "core/plugin/pointwise.h"
#include "ops/aten/matmul/product.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct WeightedSum : Pointwise<2, Promote::kCommon, kNumbers> {
  static auto Apply(auto product, auto self, auto alpha, auto beta) {
    return Fma(product, alpha, self * beta);
  }
};

// result = beta self + alpha a b
inline Tensor AddProduct(Call call, ContractionRanks ranks, Tensor result,
                         Tensor self, Tensor a, Tensor b, Value beta,
                         Value alpha) {
  if (self.dtype() != result.dtype()) call.CheckSameDtype(self, a);
  self = self.Expand(result.sizes());
  // With a beta of 0, not even a NaN in `self` shows.
  const Tensor addend = beta.number() == 0 ? Tensor() : self;
  // Nor, with an alpha of 0, does one in the factors.
  if (alpha.number() == 0)
    return addend ? Map<WeightedSum>(call, {0, addend, 0, beta}, result)
                  : Fill<kNumbers>(call, result, 0);
  if (alpha.number() == 1 && (beta.number() == 1 || !addend)) {
    return ContractAny(call, ranks, result, a, b, addend);
  }
  const Tensor product = ContractAny(
      call, ranks, call.Temporary(LaneType(a.dtype()), result.sizes()), a, b);
  return Map<WeightedSum>(call, {product, Value(addend).Or(0), alpha, beta},
                          result);
}

// The plans of addmm and baddbmm.
template <int kRank>
struct ScaledProductInDtype {
  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Dtype dtype,
                     Value beta, Value alpha) {
    CheckOutDtype(call, a, dtype);
    return AddProduct(call, {.batch = kRank - 2},
                      call.Result(0, dtype, ProductShape(call, a, b, kRank)),
                      self, a, b, beta, alpha);
  }
};

template <int kRank>
struct ScaledProduct {
  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Value beta,
                     Value alpha) {
    return ScaledProductInDtype<kRank>::Plan(call, self, a, b, a.dtype(), beta,
                                             alpha);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_MATMUL_SCALED_PRODUCT_H_
