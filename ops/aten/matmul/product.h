#ifndef CARDLESS_OPS_ATEN_MATMUL_PRODUCT_H_
#define CARDLESS_OPS_ATEN_MATMUL_PRODUCT_H_

#include "ops/lib/matmul/any_contraction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the factors of a product of matrices, or of batches of them if `rank`
// is 3. Returns the shape of the product.
inline Shape ProductShapeOfAnyDtypes(Call call, Tensor a, Tensor b, int rank) {
  call.Check(a.rank() == rank && b.rank() == rank, "expected two ", rank,
             "D tensors, but got shapes ", a.sizes(), " and ", b.sizes());
  call.Check(a.size(-1) == b.size(-2),
             "mat1 and mat2 shapes cannot be multiplied (", a.size(-2), "x",
             a.size(-1), " and ", b.size(-2), "x", b.size(-1), ")");
  call.Check(rank == 2 || a.size(0) == b.size(0),
             "the batch sizes differ: ", a.size(0), " and ", b.size(0));
  return a.sizes().First(rank - 1) + Shape{b.size(-1)};
}

inline Shape ProductShape(Call call, Tensor a, Tensor b, int rank) {
  const Shape shape = ProductShapeOfAnyDtypes(call, a, b, rank);
  call.CheckSameDtype(a, b);
  return shape;
}

// The `out_dtype` of a product, which may keep the precision of its sums.
inline void CheckOutDtype(Call call, Tensor factor, Dtype dtype) {
  call.Check(
      dtype == factor.dtype() ||
          (IsFloat(dtype) && dtype == LaneType(factor.dtype())),
      "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
}

// The plans of mm and bmm.
template <int kRank>
struct ProductInDtype {
  static Tensor Plan(Call call, Tensor a, Tensor b, Dtype dtype) {
    CheckOutDtype(call, a, dtype);
    return ContractAny(call, {.batch = kRank - 2},
                       call.Result(0, dtype, ProductShape(call, a, b, kRank)),
                       a, b);
  }
};

template <int kRank>
struct Product {
  static Tensor Plan(Call call, Tensor a, Tensor b) {
    return ProductInDtype<kRank>::Plan(call, a, b, a.dtype());
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_MATMUL_PRODUCT_H_
