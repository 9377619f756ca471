// Grouped GEMM, in which each group of rows is multiplied by its own matrix.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_GEMM_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_GEMM_H_

#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/quantization/groups.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Adds the GEMM of each group's rows of `a` and its matrix in `b` to `c`.
inline void AccumulateGroups(Run run, View<char> c, View<const char> a,
                             View<const char> b, GroupSpans spans) {
  if (c.numel() == 0) return;
  for (const GroupSpan& span : spans) {
    if (span.size() == 0) continue;
    run.Multiply(RowsOf(MatrixAt(c, 0), span.begin, span.size()),
                 RowsOf(MatrixAt(a, 0), span.begin, span.size()),
                 MatrixAt(b, span.group * b.stride(0)), /*accumulate=*/true);
  }
}

// Computes c = a b + bias, either in floats or from int8 to int32, and returns
// `c`. With groups, the first dimension of `b` and `bias` is the group, and
// rows outside every group become zero. Without groups, the batch dimensions
// broadcast.
inline Tensor MultiplyGroups(Call call, const RowGroups& groups, Tensor c,
                             Tensor a, Tensor b, Tensor bias) {
  bias = groups.Spread(call.Cast(bias, LaneType(c.dtype())));
  if (!groups) {
    if (b.rank() == 2)
      return Contract(call, {.rows = a.rank() - 1}, c, a, b, bias);
    const Shape batch = c.sizes().First(c.rank() - 2);
    const auto batched = [&](Tensor factor) {
      return factor.Expand(batch + factor.sizes().From(factor.rank() - 2));
    };
    return Contract(call, {.batch = batch.size()}, c, batched(a), batched(b),
                    bias);
  }
  const Tensor sums = bias ? bias : Fill < kFloats | kInt32s > (call, c, 0);
  LaunchGemms(
      call, GemmFlops(a, b),
      [](Run run, auto... views) { AccumulateGroups(run, views...); },
      Updates(sums), Reads(a), Reads(b), Reads(groups.spans()));
  return bias ? call.Copy(c, sums) : c;
}

// The groups cut K, and each has a matrix of `c`. That is overwritten if it is
// given as Writes(), and added to if it is given as Updates().
inline void MultiplyGroupsOfK(Call call, const RowGroups& groups, Use c,
                              Tensor a, Tensor b) {
  LaunchGemms(
      call, GemmFlops(a, b),
      [accumulates = c.access != kCardlessWrite](
          Run run, View<char> c, View<const char> a, View<const char> b,
          GroupSpans spans) {
        for (const GroupSpan& span : spans) {
          run.Multiply(MatrixAt(c, span.group * c.stride(0)),
                       ColumnsOf(MatrixAt(a, 0), span.begin, span.size()),
                       RowsOf(MatrixAt(b, 0), span.begin, span.size()),
                       accumulates);
        }
      },
      c, Reads(a), Reads(b), Reads(groups.spans()));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_GEMM_H_
