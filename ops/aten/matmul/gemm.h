// The general matrix multiplication (GEMM) behind addmm and its relatives.

#ifndef CARDLESS_OPS_ATEN_MATMUL_GEMM_H_
#define CARDLESS_OPS_ATEN_MATMUL_GEMM_H_

#include "core/plugin/pointwise.h"
#include "ops/aten/matmul/matmul.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct WeightedSum : Pointwise<2, Promote::kCommon, kNumbers> {
  static auto Apply(auto product, auto self, auto alpha, auto beta) {
    return Fma(product, alpha, self * beta);
  }
};

// Computes result = beta * self + alpha * (a @ b).
inline Tensor Gemm(Call call, ContractionRanks ranks, Tensor result,
                   Tensor self, Tensor a, Tensor b, Value beta, Value alpha) {
  if (self.dtype() != result.dtype()) call.CheckSameDtype(self, a);
  self = self.Expand(result.sizes());
  // If beta is 0, `self` is ignored, so that its NaNs do not propagate.
  const Tensor addend = beta.number() == 0 ? Tensor() : self;
  // Likewise, if alpha is 0, NaNs in `a` and `b` do not propagate.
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

// These are the plans of addmm and baddbmm, with and without an `out_dtype`.
template <int kRank>
struct GemmPlanInDtype {
  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Dtype dtype,
                     Value beta, Value alpha) {
    CheckOutDtype(call, a, dtype);
    return Gemm(call, {.batch = kRank - 2},
                call.Result(0, dtype, MatmulShape(call, a, b, kRank)), self, a,
                b, beta, alpha);
  }
};

template <int kRank>
struct GemmPlan {
  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Value beta,
                     Value alpha) {
    return GemmPlanInDtype<kRank>::Plan(call, self, a, b, a.dtype(), beta,
                                        alpha);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_MATMUL_GEMM_H_
