// Grouped GEMM, in which each group of rows is multiplied by its own matrix.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_GEMM_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_GEMM_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/quantization/groups.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Accumulates an int8 GEMM into int32. Inside a kernel the matrix engine
// multiplies only floats, so K is cut into blocks whose sums are exact in
// float32: 1024 * 128 * 128 is 2^24.
class Int8Multiplier {
 public:
  static constexpr int64_t kRows = 512;
  static constexpr int64_t kTerms = 1024;
  static constexpr int64_t kColumns = 512;

  explicit Int8Multiplier(Run run)
      : run_(run),
        a_(run.Scratch<float>(kRows * kTerms)),
        b_(run.Scratch<float>(kTerms * kColumns)),
        c_(run.Scratch<float>(kRows * kColumns)) {}

  void Accumulate(const CardlessMatrix& c, const CardlessMatrix& a,
                  const CardlessMatrix& b) const {
    ForParts(c.rows, kRows, [&](int64_t row, int64_t rows) {
      ForParts(b.rows, kTerms, [&](int64_t term, int64_t terms) {
        const CardlessMatrix left =
            Widen(a_, ColumnsOf(RowsOf(a, row, rows), term, terms));
        ForParts(c.columns, kColumns, [&](int64_t column, int64_t columns) {
          AddBlock(
              ColumnsOf(RowsOf(c, row, rows), column, columns), left,
              Widen(b_, ColumnsOf(RowsOf(b, term, terms), column, columns)));
        });
      });
    });
  }

 private:
  static void ForParts(int64_t count, int64_t part, auto body) {
    for (int64_t i = 0; i < count; i += part)
      body(i, std::min(part, count - i));
  }

  CardlessMatrix Widen(float* wide, const CardlessMatrix& m) const {
    if (m.row_stride < m.column_stride)
      return Transposed(Widen(wide, Transposed(m)));
    run_.ForEach(m.rows, m.columns, [&](int64_t row) {
      float* to = wide + row * m.columns;
      ForEachInRow<kInt8s>(m, row, [to](int64_t i, int8_t x) { to[i] = x; });
    });
    return MatrixIn(wide, m.rows, m.columns, m.columns);
  }

  void AddBlock(const CardlessMatrix& c, const CardlessMatrix& a,
                const CardlessMatrix& b) const {
    run_.Multiply(MatrixIn(c_, c.rows, c.columns, c.columns), a, b,
                  /*accumulate=*/false);
    run_.ForEach(c.rows, c.columns, [&](int64_t row) {
      const float* from = c_ + row * c.columns;
      ForEachInRow<kInt32s>(c, row, [from](int64_t i, int32_t& sum) {
        sum =
            static_cast<int32_t>(int64_t{sum} + static_cast<int32_t>(from[i]));
      });
    });
  }

  Run run_;
  float* a_;
  float* b_;
  float* c_;
};

// Adds the GEMM of each group's rows of `a` and its matrix in `b` to `c`.
inline void AccumulateGroups(Run run, View<char> c, View<const char> a,
                             View<const char> b, GroupSpans spans) {
  if (c.numel() == 0) return;
  const auto for_each_group = [&](auto accumulate) {
    for (const GroupSpan& span : spans) {
      if (span.size() == 0) continue;
      accumulate(RowsOf(MatrixAt(c, 0), span.begin, span.size()),
                 RowsOf(MatrixAt(a, 0), span.begin, span.size()),
                 MatrixAt(b, span.group * b.stride(0)));
    }
  };
  if (IsFloat(a.dtype()))
    return for_each_group([&](const auto&... m) { run.Multiply(m..., true); });
  const Int8Multiplier multiplier(run);
  for_each_group([&](const auto&... m) { multiplier.Accumulate(m...); });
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

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_GEMM_H_
