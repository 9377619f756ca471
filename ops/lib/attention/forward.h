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
      : run_(run),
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
    std::fill_n(maxima_, kQueries, scores_.sink());
    std::fill_n(totals_, rows, scores_.sink() == -kInfinity ? 0 : 1);
    scores_.ForEachTile([&](int64_t key, const CardlessMatrix& weights) {
      for (int64_t i = 0; i < rows; i += kLanes)
        Weigh(i, std::min(i + kLanes, rows));
      for (int64_t i = 0; i < rows; ++i)
        scores_.Drop(i, key, weights.columns, scores_.row(i));
      scores_.ForEachPiece(value_, value_numbers_, key, weights.columns,
                           [&](int64_t at, const CardlessMatrix& values) {
                             run_.Multiply(
                                 MatrixIn(sums_, rows, features_, features_),
                                 ColumnsOf(weights, at, values.rows), values,
                                 /*accumulate=*/true);
                           });
    });
    for (int64_t i = 0; i < rows; ++i) {
      const bool is_blind = totals_[i] == 0;
      StoreRow<Real>(scores_.OfQueries(output_), i, sums_ + i * features_,
                     is_blind ? 0 : 1 / totals_[i]);
      if (!statistics_.maxima) continue;
      Repeat(statistics_.maxima, i, is_blind ? 0 : maxima_[i]);
      Repeat(statistics_.totals, i, totals_[i]);
    }
  }

 private:
  static constexpr Real kInfinity = Scores<Real>::kInfinity;
  static constexpr int64_t kLanes = Scores<Real>::kLanes;

  // Turns the scores of rows [first, end) into unnormalized weights, and
  // rescales the sums of earlier tiles to the new maxima.
  void Weigh(int64_t first, int64_t end) {
    using Vector = typename Scores<Real>::Vector;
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
      if (decay == 1) continue;
      for (Real& sum : std::span(sums_ + i * features_, features_))
        sum *= decay;
    }
  }

  void Repeat(Layout tensor, int64_t i, Real value) const {
    ForEachInRow<1 << kDtypeOf<Real>>(
        scores_.OfQueries(tensor), i,
        [&](int64_t, Real& copy) { copy = value; });
  }

  Run run_;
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
      const int64_t cost =
          std::min(Forward::kQueries, queries) * samples.Most(&Sample::keys);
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
