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

// Contract(), which here also takes integers: as a reduction, over views in
// which each factor repeats along the other's own dimensions.
inline Tensor ContractAny(Call call, ContractionRanks ranks, Tensor c, Tensor a,
                          Tensor b, Tensor addend = {}) {
  // A reduction also sets up less for each of many dot products.
  const bool is_dots =
      !addend && c.numel() > 1 && c.sizes().From(ranks.batch).Product() == 1;
  if (IsFloat(c.dtype()) && !is_dots)
    return Contract(call, ranks, c, a, b, addend);
  call.CheckDtype(kNumbers, c.dtype());
  const auto widened = [](Tensor tensor, int dim, int count) {
    for (int i = 0; i < count; ++i) tensor = tensor.Unsqueeze(dim);
    return tensor;
  };
  const int columns = c.rank() - ranks.batch - ranks.rows;
  const Tensor product = addend ? call.Temporary(c.dtype(), c.sizes()) : c;
  Reduce<InnerProduct<kNumbers>>(
      call, widened(product, ranks.batch + ranks.rows, ranks.depth), c.dtype(),
      {widened(a, a.rank(), columns), widened(b, ranks.batch, ranks.rows)});
  return addend ? Map<IntegerSum>(call, {product, addend}, c) : c;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_MATMUL_ANY_CONTRACTION_H_
