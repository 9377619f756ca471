// The backward pass of the tiled attention engine that problem.h describes.

#ifndef CARDLESS_OPS_LIB_ATTENTION_BACKWARD_H_
#define CARDLESS_OPS_LIB_ATTENTION_BACKWARD_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <span>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/lib/attention/scores.h"
#include "ops/lib/attention/statistics.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The tensors that the backward pass needs besides the forward inputs. `of_x`
// is the gradient with respect to x. T is Tensor in a plan and Layout in a
// kernel.
template <typename T>
struct AttentionGradients {
  // The output of the forward pass.
  T output;
  SoftmaxStatistics<T> statistics;
  T of_output;
  T of_query;
  T of_key;
  T of_value;
  T of_more_query;
  T of_more_key;
  // These two are optional, and have the rank of their input but its shape
  // before broadcasting. A kernel instead sees partial sums in the compute
  // dtype, one for each batch element and head, which are reduced afterwards.
  T of_bias;
  T of_sink;
};

// Computes the gradients for one key head at a time, so that no two threads add
// to the same gradient. The attention weights are recomputed from the scores
// and the saved softmax statistics.
template <typename Real>
class AttentionBackward {
 public:
  AttentionBackward(Run run, const AttentionOptions& options,
                    const AttentionInputs<Layout>& inputs,
                    const AttentionGradients<Layout>& gradients)
      : run_(run),
        gemms_(run),
        scores_(run, options, inputs),
        options_(options),
        in_(inputs),
        g_(gradients),
        of_scores_(run.Scratch<Real>(kQueries * kKeys)),
        factors_{FactorsOf(inputs.query, inputs.key, gradients.of_query,
                           gradients.of_key),
                 FactorsOf(inputs.more_query, inputs.more_key,
                           gradients.of_more_query, gradients.of_more_key)},
        of_value_(Sums(inputs.key.size(2), inputs.value)),
        rows_(run.Scratch<Real>(2 * inputs.value.size(3))) {}

  void Compute(int64_t batch, int64_t key_head) {
    const Sample sample = Samples(options_, in_)[batch];
    const int64_t keys = sample.keys.count;
    for (const Factors& f : factors()) Clear(RowsOf(f.key_sums, 0, keys));
    Clear(RowsOf(of_value_, 0, keys));
    const int64_t group = in_.query.size(1) / in_.key.size(1);
    for (int64_t head = key_head * group; head < (key_head + 1) * group;
         ++head) {
      // The loop runs once even without queries, because the stores below need
      // `scores_` to be positioned on this sample's keys.
      for (int64_t first = 0;
           first < std::max<int64_t>(sample.queries.count, 1);
           first += kQueries)
        AddQueries(batch, head, first);
    }
    for (const Factors& f : factors())
      Store(scores_.OfKeys(f.of_key, 0, keys), f.key_sums, options_.scale);
    Store(scores_.OfKeys(g_.of_value, 0, keys), of_value_, 1);
  }

 private:
  static constexpr int64_t kQueries = Scores<Real>::kQueries;
  static constexpr int64_t kLanes = Scores<Real>::kLanes;
  static constexpr int64_t kKeys = Scores<Real>::kKeys;

  // The operands of one query-key GEMM that contributes to the scores, with
  // their gradients and the accumulators for those.
  struct Factors {
    Layout query;
    Layout key;
    Layout of_query;
    Layout of_key;
    CardlessMatrix query_sums;
    CardlessMatrix key_sums;
  };

  Factors FactorsOf(Layout query, Layout key, Layout of_query,
                    Layout of_key) const {
    return {query,
            key,
            of_query,
            of_key,
            Sums(kQueries, query),
            Sums(in_.key.size(2), key)};
  }
  std::span<const Factors> factors() const {
    return {factors_, in_.more_query ? 2U : 1U};
  }

  CardlessMatrix Sums(int64_t rows, Layout like) const {
    if (!like) return {};
    return MatrixIn(run_.Scratch<Real>(rows * like.size(3)), rows, like.size(3),
                    like.size(3));
  }

  static void Clear(const CardlessMatrix& sums) {
    std::fill_n(static_cast<Real*>(sums.data), sums.rows * sums.columns, 0);
  }

  static void Store(const CardlessMatrix& to, const CardlessMatrix& sums,
                    double factor) {
    StoreScaled(to, &At(sums, 0),
                [scale = static_cast<Real>(factor)](int64_t) { return scale; });
  }

  static Real& At(const CardlessMatrix& matrix, int64_t row) {
    return static_cast<Real*>(matrix.data)[row * matrix.row_stride];
  }

  // Returns the mean of the gradients of row i's attention weights, weighted by
  // those weights. It equals the dot product of the output and its gradient.
  Real Expectation(const CardlessMatrix& output,
                   const CardlessMatrix& of_output, int64_t i) const {
    Real* const grads = rows_ + output.columns;
    LoadRow(output, i, rows_);
    LoadRow(of_output, i, grads);
    Register<Real> sums = {};
    ForEachVector<kLanes>(output.columns, [&](int64_t j, auto... count) {
      sums += LoadLanes(rows_ + j, count...) * LoadLanes(grads + j, count...);
    });
    return FoldLanes(sums, [](auto a, auto b) { return a + b; });
  }

  // Sets `bases_` and `gains_` for the current queries, so that the attention
  // weight of a score is exp(score - base) * gain.
  void LoadStatistics(int64_t rows) {
    const auto [maxima, totals] = g_.statistics;
    for (int64_t i = 0; i < rows; ++i) {
      bases_[i] = At(scores_.OfQueries(maxima), i);
      const Real total = totals ? At(scores_.OfQueries(totals), i) : 1;
      gains_[i] = total == 0 ? 0 : 1 / total;
    }
    if (!totals && std::any_of(bases_, bases_ + rows, IsCoarse))
      RefineStatistics(rows);
  }

  // Returns whether a logsumexp, which is maximum + log(total), is so large
  // that rounding may have lost the logarithm. That happens in a row that a
  // mask of -1e9 fills, for example.
  static bool IsCoarse(Real logsumexp) { return std::abs(logsumexp) > 64; }

  // Recomputes the maximum and the total of each row whose logsumexp is coarse.
  void RefineStatistics(int64_t rows) {
    Real maxima[kQueries];
    Real totals[kQueries];
    std::fill_n(maxima, rows, scores_.sink());
    // The 1 is the sink's term. Without a sink, the first rescaling makes it 0.
    std::fill_n(totals, rows, 1);
    scores_.ForEachTile([&](int64_t, const CardlessMatrix&) {
      for (int64_t i = 0; i < rows; ++i) {
        if (!IsCoarse(bases_[i])) continue;
        const Real maximum = std::max(maxima[i], scores_.Greatest(i));
        if (maximum == -Scores<Real>::kInfinity) continue;
        totals[i] *= static_cast<Real>(__builtin_exp(maxima[i] - maximum));
        totals[i] += scores_.Exponentiate(i, maximum);
        maxima[i] = maximum;
      }
    });
    for (int64_t i = 0; i < rows; ++i) {
      // Ring attention passes a logsumexp over more keys than this call has.
      // Such a value differs from the recomputed one by more than rounding, and
      // has to be kept.
      const double gap = maxima[i] + __builtin_log(totals[i]) - bases_[i];
      constexpr Real kRounding = 2 * std::numeric_limits<Real>::epsilon();
      if (IsCoarse(bases_[i]) &&
          std::abs(gap) <= kRounding * std::abs(bases_[i])) {
        bases_[i] = maxima[i];
        gains_[i] = 1 / totals[i];
      }
    }
  }

  void AddQueries(int64_t batch, int64_t head, int64_t first) {
    const int64_t rows = scores_.Seek(batch, head, first);
    LoadStatistics(rows);
    const CardlessMatrix of_output = scores_.OfQueries(g_.of_output);
    for (const Factors& f : factors()) Clear(RowsOf(f.query_sums, 0, rows));
    Real expectations[kQueries];
    const CardlessMatrix output = scores_.OfQueries(g_.output);
    for (int64_t i = 0; i < rows; ++i)
      expectations[i] = Expectation(output, of_output, i);
    for (int64_t i = 0; g_.of_sink && i < rows; ++i) {
      const auto weight =
          gains_[i] *
          static_cast<Real>(__builtin_exp(scores_.sink() - bases_[i]));
      View<Real>(g_.of_sink.abi()).row(batch)[head] -= weight * expectations[i];
    }

    scores_.ForEachTile([&](int64_t key, const CardlessMatrix& weights) {
      const int64_t count = weights.columns;
      const CardlessMatrix of_scores = MatrixIn(of_scores_, rows, count, kKeys);
      gemms_.DotRows(of_scores, of_output,
                     scores_.OfKeys(in_.value, key, count),
                     /*accumulate=*/false);
      for (int64_t i = 0; i < rows; ++i) {
        Real* gradient = of_scores_ + i * kKeys;
        Real* weight = scores_.row(i);
        scores_.Exponentiate(i, bases_[i]);
        scores_.Drop(i, key, count, gradient);
        ForEachVector<kLanes>(
            count, [=, gain = gains_[i], mean = expectations[i]](int64_t j,
                                                                 auto... left) {
              const auto share = LoadLanes(weight + j, left...) * gain;
              // The rows of both tiles have room for a whole last vector.
              StoreLanes(weight + j, share);
              StoreLanes(gradient + j,
                         share * (LoadLanes(gradient + j, left...) - mean));
            });
        scores_.Drop(i, key, count, weight);
        if (!g_.of_bias) continue;
        ForEachInRow<1 << kDtypeOf<Real>>(
            scores_.OfScores(g_.of_bias, key, count), i,
            [&](int64_t j, Real& sum) { sum += gradient[j]; });
      }
      gemms_.Multiply(RowsOf(of_value_, key, count), Transposed(weights),
                      of_output, /*accumulate=*/true);
      for (const Factors& f : factors()) {
        gemms_.Multiply(RowsOf(f.key_sums, key, count), Transposed(of_scores),
                        scores_.OfQueries(f.query), /*accumulate=*/true);
        gemms_.Multiply(RowsOf(f.query_sums, 0, rows), of_scores,
                        scores_.OfKeys(f.key, key, count), /*accumulate=*/true);
      }
    });
    for (const Factors& f : factors())
      Store(scores_.OfQueries(f.of_query), f.query_sums, options_.scale);
  }

  Run run_;
  Gemms<Real> gemms_;
  Scores<Real> scores_;
  AttentionOptions options_;
  AttentionInputs<Layout> in_;
  AttentionGradients<Layout> g_;
  Real* of_scores_;
  Factors factors_[2];
  CardlessMatrix of_value_;
  // This has room for a row of the output, and one of its gradient.
  Real* rows_;
  Real bases_[kQueries];
  Real gains_[kQueries];
};

struct ScaledSum : Summation<kWideFloats> {
  static auto Finish(auto sum, auto factor) { return sum * factor; }
};

// Queues the backward pass of Attend(). If there is a table of samples, rows
// that belong to no sample are left unchanged.
template <DtypeSet kLaneTypes = kWideFloats>
void AttendBackward(Call call, const AttentionOptions& options,
                    const AttentionInputs<Tensor>& inputs,
                    const AttentionGradients<Tensor>& g) {
  const Dtype type = g.statistics.maxima.dtype();
  const auto zeros = [&](const Shape& sizes) {
    return Fill<kWideFloats>(
        call, call.Temporary(type, inputs.query.sizes().First(2) + sizes), 0);
  };
  const Tensor of_bias =
      g.of_bias ? zeros(g.of_bias.sizes().From(2)) : Tensor();
  const Tensor of_sink = g.of_sink ? zeros({}) : Tensor();
  call.Dispatch<kLaneTypes>(type, [&]<typename Real>() {
    const auto kernel = [](Run run, const AttentionOptions& options,
                           const AttentionInputs<Layout>& in, const Layout* t) {
      const Samples samples(options, in);
      const int64_t heads = in.key.size(1);
      run.ForRanges(in.key.size(0) * heads,
                    samples.Cost(samples.Most(&Sample::queries)),
                    [&](int64_t begin, int64_t end) {
                      AttentionBackward<Real> backward(run, options, in,
                                                       {t[0],
                                                        {t[1], t[2]},
                                                        t[3],
                                                        t[4],
                                                        t[5],
                                                        t[6],
                                                        t[7],
                                                        t[8],
                                                        t[9],
                                                        t[10]});
                      for (int64_t i = begin; i < end; ++i)
                        backward.Compute(i / heads, i % heads);
                    });
    };
    const auto writes = inputs.samples ? Updates : Writes;
    LaunchAttention(
        call, options, inputs, /*passes=*/2.5, kernel, Reads(g.output),
        Reads(g.statistics.maxima), Reads(g.statistics.totals),
        Reads(g.of_output), writes(g.of_query), writes(g.of_key),
        writes(g.of_value), writes(g.of_more_query), writes(g.of_more_key),
        Updates(of_bias ? of_bias.Expand(inputs.bias.sizes()) : of_bias),
        Updates(of_sink));
  });
  if (of_bias)
    Reduce<ScaledSum>(call, g.of_bias, type, {of_bias}, options.bias_scale);
  if (of_sink)
    Reduce<ScaledSum>(call, g.of_sink.Unsqueeze(0), type, {of_sink}, 1);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_BACKWARD_H_
