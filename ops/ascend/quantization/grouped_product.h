// Products in which each group of rows has a matrix of its own.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_PRODUCT_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_PRODUCT_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/kernel.h"
#include "core/plugin/matrix.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/quantization/groups.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Adds products of int8 matrices to int32 sums. A kernel can only multiply
// floats, so it takes as many terms at a time as float32 adds exactly.
class Int8Multiplier {
 public:
  static constexpr int64_t kRows = 512;
  static constexpr int64_t kDepth = 1024;
  static constexpr int64_t kColumns = 512;

  explicit Int8Multiplier(Run run)
      : run_(run),
        a_(run.Scratch<float>(kRows * kDepth)),
        b_(run.Scratch<float>(kDepth * kColumns)),
        c_(run.Scratch<float>(kRows * kColumns)) {}

  void Accumulate(const CardlessMatrix& c, const CardlessMatrix& a,
                  const CardlessMatrix& b) const {
    ForParts(c.rows, kRows, [&](int64_t row, int64_t rows) {
      ForParts(b.rows, kDepth, [&](int64_t term, int64_t terms) {
        const CardlessMatrix left =
            Widen(a_, ColumnsOf(RowsOf(a, row, rows), term, terms));
        ForParts(c.columns, kColumns, [&](int64_t column, int64_t columns) {
          AddProduct(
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

  void AddProduct(const CardlessMatrix& c, const CardlessMatrix& a,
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

// c = a b + bias, of floats or from int8 to int32. Returns `c`. With groups,
// `b` and `bias` have a first dimension for them, and a row in no group gives
// zeros. Without, the batches broadcast.
inline Tensor MultiplyGroups(Call call, const Groups& groups, Tensor c,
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
  LaunchProducts(
      call, ProductFlops(a, b),
      [](Run run, auto... views) { AccumulateGroups(run, views...); },
      Updates(sums), Reads(a), Reads(b), Reads(groups.spans()));
  return bias ? call.Copy(c, sums) : c;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_GROUPED_PRODUCT_H_
