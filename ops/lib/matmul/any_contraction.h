// A GEMM for every numeric dtype, including those that the matrix engine lacks.

#ifndef CARDLESS_OPS_LIB_MATMUL_ANY_CONTRACTION_H_
#define CARDLESS_OPS_LIB_MATMUL_ANY_CONTRACTION_H_

#include <cstdint>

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

inline constexpr int64_t kGreatDepth = 1 << 16;

// Computes a product of matrices as the sum of a batch of shorter ones. The
// engine reads operands that are contiguous along K in place, but then shares
// out only the batch and the columns.
inline Tensor ContractInParts(Call call, Tensor c, Tensor a, Tensor b) {
  constexpr int64_t kDepthPerPart = 4096;
  const int64_t parts = a.size(1) / kDepthPerPart;
  const int64_t whole = parts * kDepthPerPart;
  const int64_t rest = a.size(1) - whole;
  const Tensor sums =
      call.Temporary(LaneType(c.dtype()), Shape{parts + 1} + c.sizes());
  Contract(call, {.batch = 1}, sums.Narrow(0, 0, parts),
           a.Narrow(1, 0, whole).Split(1, parts).Arrange({1, 0, 2}),
           b.Narrow(0, 0, whole).Split(0, parts));
  Contract(call, {}, sums.Narrow(0, parts, 1).Arrange({1, 2}),
           a.Narrow(1, whole, rest), b.Narrow(0, whole, rest));
  Reduce<Summation<kFloats>>(call, c.Unsqueeze(0), sums.dtype(), {sums});
  return c;
}

// Works like Contract(), but also accepts integers. Those are computed as a
// reduction over views in which each operand is broadcast along the dimensions
// that only the other has.
inline Tensor ContractAny(Call call, ContractionRanks ranks, Tensor c, Tensor a,
                          Tensor b, Tensor addend = {}) {
  // A batch of dot products also runs as a reduction, which has less overhead
  // for each of them than the matrix engine, and shares out a long one.
  const bool is_dots = !addend && (c.numel() > 1 || a.numel() >= kGreatDepth) &&
                       c.sizes().From(ranks.batch).Product() == 1;
  // With one term in each sum, the engine would only move data.
  const bool is_outer = !addend && c.dtype() == a.dtype() &&
                        c.dtype() == b.dtype() &&
                        a.sizes().From(ranks.batch + ranks.rows).Product() == 1;
  const bool is_deep = !addend && ranks.batch == 0 && c.rank() == 2 &&
                       a.rank() == 2 && c.numel() > 1 && c.numel() <= 256 &&
                       a.size(1) >= kGreatDepth && a.stride(1) == 1 &&
                       b.stride(0) == 1;
  if (IsFloat(c.dtype()) && is_deep) return ContractInParts(call, c, a, b);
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
