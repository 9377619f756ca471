// The shape checks of matrix multiplication, and the plans of mm and bmm.

#ifndef CARDLESS_OPS_ATEN_MATMUL_MATMUL_H_
#define CARDLESS_OPS_ATEN_MATMUL_MATMUL_H_

#include "ops/lib/matmul/any_contraction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the shapes of two matrices, or of two batches of matrices if `rank` is
// 3, and returns the shape of their product.
inline Shape MatmulShapeOfAnyDtypes(Call call, Tensor a, Tensor b, int rank) {
  call.Check(a.rank() == rank && b.rank() == rank, "expected two ", rank,
             "D tensors, but got shapes ", a.sizes(), " and ", b.sizes());
  call.Check(a.size(-1) == b.size(-2),
             "mat1 and mat2 shapes cannot be multiplied (", a.size(-2), "x",
             a.size(-1), " and ", b.size(-2), "x", b.size(-1), ")");
  call.Check(rank == 2 || a.size(0) == b.size(0),
             "the batch sizes differ: ", a.size(0), " and ", b.size(0));
  return a.sizes().First(rank - 1) + Shape{b.size(-1)};
}

inline Shape MatmulShape(Call call, Tensor a, Tensor b, int rank) {
  const Shape shape = MatmulShapeOfAnyDtypes(call, a, b, rank);
  call.CheckSameDtype(a, b);
  return shape;
}

// Checks an `out_dtype`, which may be the operands' dtype or that of the
// accumulator.
inline void CheckOutDtype(Call call, Tensor factor, Dtype dtype) {
  call.Check(
      dtype == factor.dtype() ||
          (IsFloat(dtype) && dtype == LaneType(factor.dtype())),
      "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
}

// These are the plans of mm and bmm, with and without an `out_dtype`.
template <int kRank>
struct MatmulInDtype {
  static Tensor Plan(Call call, Tensor a, Tensor b, Dtype dtype) {
    CheckOutDtype(call, a, dtype);
    return ContractAny(call, {.batch = kRank - 2},
                       call.Result(0, dtype, MatmulShape(call, a, b, kRank)), a,
                       b);
  }
};

template <int kRank>
struct Matmul {
  static Tensor Plan(Call call, Tensor a, Tensor b) {
    return MatmulInDtype<kRank>::Plan(call, a, b, a.dtype());
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_MATMUL_MATMUL_H_
