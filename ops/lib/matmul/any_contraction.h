// A GEMM for every numeric dtype, including those that the matrix engine lacks.

#ifndef CARDLESS_OPS_LIB_MATMUL_ANY_CONTRACTION_H_
#define CARDLESS_OPS_LIB_MATMUL_ANY_CONTRACTION_H_

#include "core/plugin/contraction.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct IntegerSum : Pointwise<2, Promote::kCommon, kIntegers> {
  static auto Apply(auto a, auto b) { return a + b; }
};

// The zero gives the product the sign that a sum of one term has.
struct OuterProduct : OnFloats<2> {
  static auto Apply(auto a, auto b) { return a * b + 0; }
};

// Works like Contract(), but also accepts integers. Those are computed as a
// reduction over views in which each operand is broadcast along the dimensions
// that only the other has.
inline Tensor ContractAny(Call call, ContractionRanks ranks, Tensor c, Tensor a,
                          Tensor b, Tensor addend = {}) {
  // A batch of dot products also runs as a reduction, which has less overhead
  // for each of them than the matrix engine.
  const bool is_dots =
      !addend && c.numel() > 1 && c.sizes().From(ranks.batch).Product() == 1;
  // With one term in each sum, the engine would only move data.
  const bool is_outer = !addend && c.dtype() == a.dtype() &&
                        c.dtype() == b.dtype() &&
                        a.sizes().From(ranks.batch + ranks.rows).Product() == 1;
  if (IsFloat(c.dtype()) && !is_dots && !is_outer)
    return Contract(call, ranks, c, a, b, addend);
  call.CheckDtype(kNumbers, c.dtype());
  const auto widened = [](Tensor tensor, int dim, int count) {
    for (int i = 0; i < count; ++i) tensor = tensor.Unsqueeze(dim);
    return tensor;
  };
  const int columns = c.rank() - ranks.batch - ranks.rows;
  const Tensor product = addend ? call.Temporary(c.dtype(), c.sizes()) : c;
  const Tensor sums = widened(product, ranks.batch + ranks.rows, ranks.depth);
  a = widened(a, a.rank(), columns);
  b = widened(b, ranks.batch, ranks.rows);
  if (IsFloat(c.dtype()) && is_outer) {
    Map<OuterProduct>(call, {a, b}, sums);
    return c;
  }
  Reduce<InnerProduct<kNumbers>>(call, sums, c.dtype(), {a, b});
  return addend ? Map<IntegerSum>(call, {product, addend}, c) : c;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_MATMUL_ANY_CONTRACTION_H_
