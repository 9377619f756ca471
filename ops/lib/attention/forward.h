// The forward pass of the tiled attention engine that problem.h describes.

#ifndef CARDLESS_OPS_LIB_ATTENTION_FORWARD_H_
#define CARDLESS_OPS_LIB_ATTENTION_FORWARD_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "ops/lib/attention/scores.h"
#include "ops/lib/attention/statistics.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Computes the output for one tile of queries at a time. The softmax is online,
// as in FlashAttention: each row keeps a running maximum and a running sum.
template <typename Real>
class AttentionForward {
 public:
  static constexpr int64_t kQueries = Scores<Real>::kQueries;

  AttentionForward(Run run, const AttentionOptions& options,
                   const AttentionInputs<Layout>& inputs, Layout output,
                   SoftmaxStatistics<Layout> statistics)
      : gemms_(run),
        scores_(run, options, inputs),
        value_(inputs.value),
        value_numbers_(inputs.value_numbers),
        output_(output),
        statistics_(statistics),
        features_(output.size(3)),
        sums_(run.Scratch<Real>(kQueries * features_)) {}

  void Compute(int64_t batch, int64_t head, int64_t first) {
    const int64_t rows = scores_.Seek(batch, head, first);
    std::fill_n(sums_, rows * features_, 0);
    const int64_t padded = (rows + kLanes - 1) / kLanes * kLanes;
    std::fill_n(maxima_, padded, scores_.sink());
    std::fill_n(totals_, padded, scores_.sink() == -kInfinity ? 0 : 1);
    bool is_first = true;
    scores_.ForEachTile([&](int64_t key, const CardlessMatrix& weights) {
      for (int64_t i = 0; i < rows; i += kLanes)
        Weigh(i, std::min(i + kLanes, rows), is_first);
      is_first = false;
      for (int64_t i = 0; i < rows; ++i)
        scores_.Drop(i, key, weights.columns, scores_.row(i));
      scores_.ForEachPiece(value_, value_numbers_, key, weights.columns,
                           [&](int64_t at, const CardlessMatrix& values) {
                             gemms_.Multiply(
                                 MatrixIn(sums_, rows, features_, features_),
                                 ColumnsOf(weights, at, values.rows), values,
                                 /*accumulate=*/true);
                           });
    });
    StoreScaled(scores_.OfQueries(output_), sums_, [&](int64_t i) {
      return totals_[i] == 0 ? 0 : 1 / totals_[i];
    });
    if (statistics_.maxima) StoreStatistics(rows);
  }

 private:
  using Vector = typename Scores<Real>::Vector;
  static constexpr Real kInfinity = Scores<Real>::kInfinity;
  static constexpr int64_t kLanes = Scores<Real>::kLanes;

  // Turns the scores of rows [first, end) into unnormalized weights, and
  // rescales the sums of earlier tiles to the new maxima.
  void Weigh(int64_t first, int64_t end, bool is_first) {
    const Vector before = Scores<Real>::Load(maxima_ + first);
    for (int64_t i = first; i < end; ++i)
      maxima_[i] = std::max(maxima_[i], scores_.Greatest(i));
    const Vector maxima = Scores<Real>::Load(maxima_ + first);
    const Vector bases = Select(maxima == -kInfinity, 0, maxima);
    const Vector decays = Exp(before - bases);
    for (int64_t i = first; i < end; ++i) {
      const Real decay = decays.value()[i - first];
      totals_[i] = totals_[i] * decay +
                   scores_.Exponentiate(i, bases.value()[i - first]);
      // In the first tile the sums are still zero.
      if (decay == 1 || is_first) continue;
      for (Real& sum : std::span(sums_ + i * features_, features_))
        sum *= decay;
    }
  }

  void StoreStatistics(int64_t rows) {
    for (int64_t i = 0; i < rows; i += kLanes) {
      const Vector maxima = Scores<Real>::Load(maxima_ + i);
      const Vector totals = Scores<Real>::Load(totals_ + i);
      const Vector kept = statistics_.totals
                              ? Select(totals == 0, 0, maxima)
                              : LogSumExp::Apply(maxima, totals, Vector(0));
      Simd::Store(maxima_ + i, kept.value());
    }
    Repeat(statistics_.maxima, maxima_);
    if (statistics_.totals) Repeat(statistics_.totals, totals_);
  }

  // Fills each query's row of `tensor` with that query's value.
  void Repeat(Layout tensor, const Real* values) const {
    const CardlessMatrix to = scores_.OfQueries(tensor);
    for (int64_t i = 0; i < to.rows; ++i) {
      for (int64_t j = 0; j < to.columns; ++j)
        RowStart<Real>(to, i)[j * to.column_stride] = values[i];
    }
  }

  Gemms<Real> gemms_;
  Scores<Real> scores_;
  Layout value_;
  Dequantization<Layout> value_numbers_;
  Layout output_;
  SoftmaxStatistics<Layout> statistics_;
  int64_t features_;
  Real* sums_;
  Real maxima_[kQueries];
  Real totals_[kQueries];
};

// Queues the forward pass. If there is a table of samples, rows that belong to
// no sample are left unchanged.
template <DtypeSet kLaneTypes = kWideFloats>
void Attend(Call call, const AttentionOptions& options,
            const AttentionInputs<Tensor>& inputs, Tensor output,
            SoftmaxStatistics<Tensor> statistics = {}) {
  call.Dispatch<kLaneTypes>(LaneType(output.dtype()), [&]<typename Real>() {
    using Forward = AttentionForward<Real>;
    const auto kernel = [](Run run, const AttentionOptions& options,
                           const AttentionInputs<Layout>& in,
                           const Layout* out) {
      const Samples samples(options, in);
      const int64_t heads = in.query.size(1);
      const int64_t queries = samples.Most(&Sample::queries);
      const int64_t tiles =
          (queries + Forward::kQueries - 1) / Forward::kQueries;
      const int64_t cost = samples.Cost(std::min(Forward::kQueries, queries));
      run.ForRanges(in.query.size(0) * heads * tiles, cost,
                    [&](int64_t begin, int64_t end) {
                      Forward forward(run, options, in, out[0],
                                      {out[1], out[2]});
                      for (int64_t i = begin; i < end; ++i)
                        forward.Compute(i / tiles / heads, i / tiles % heads,
                                        i % tiles * Forward::kQueries);
                    });
    };
    const auto writes = inputs.samples ? Updates : Writes;
    LaunchAttention(call, options, inputs, /*passes=*/1, kernel, writes(output),
                    writes(statistics.maxima), writes(statistics.totals));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_FORWARD_H_
