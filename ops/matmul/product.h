#ifndef CARDLESS_OPS_MATMUL_PRODUCT_H_
#define CARDLESS_OPS_MATMUL_PRODUCT_H_

#include "core/plugin/contraction.h"
#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the factors of a product of matrices, or of batches of them if `rank`
// is 3. Returns the shape of the product.
inline Shape ProductShape(Call call, Tensor a, Tensor b, int rank) {
  call.Check(a.rank() == rank && b.rank() == rank, "expected two ", rank,
             "D tensors, but got shapes ", a.sizes(), " and ", b.sizes());
  call.Check(a.size(-1) == b.size(-2),
             "mat1 and mat2 shapes cannot be multiplied (", a.size(-2), "x",
             a.size(-1), " and ", b.size(-2), "x", b.size(-1), ")");
  call.Check(rank == 2 || a.size(0) == b.size(0),
             "the batch sizes differ: ", a.size(0), " and ", b.size(0));
  call.CheckSameDtype(a, b);
  if (!IsFloat(a.dtype())) call.Decline("the matrix engine takes only floats");
  return a.sizes().First(rank - 1) + Shape{b.size(-1)};
}

// The plan of mm and bmm.
template <int kRank>
struct Product {
  static Tensor Plan(Call call, Tensor a, Tensor b) {
    const Shape shape = ProductShape(call, a, b, kRank);
    return Contract(call, {.batch = kRank - 2},
                    call.Result(0, a.dtype(), shape), a, b);
  }
};

// The plan of addmm and baddbmm: beta self + alpha a b.
template <int kRank>
struct ScaledProduct : Pointwise<2, Promote::kCommon, kFloats> {
  static auto Apply(auto product, auto self, auto alpha, auto beta) {
    return Fma(product, alpha, self * beta);
  }

  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, double beta,
                     double alpha) {
    const Shape shape = ProductShape(call, a, b, kRank);
    call.CheckSameDtype(self, a);
    self = self.Expand(shape);
    // With a beta of 0, not even a NaN in `self` shows.
    const Tensor addend = beta == 0 ? Tensor() : self;
    const Tensor result = call.Result(0, a.dtype(), shape);
    if (alpha == 1 && (beta == 1 || !addend)) {
      return Contract(call, {.batch = kRank - 2}, result, a, b, addend);
    }
    const Tensor product =
        Contract(call, {.batch = kRank - 2},
                 call.Temporary(LaneType(a.dtype()), shape), a, b);
    return Map<ScaledProduct>(call, {product, Value(addend).Or(0), alpha, beta},
                              result);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_MATMUL_PRODUCT_H_
