#ifndef CARDLESS_OPS_ATTENTION_BACKWARD_H_
#define CARDLESS_OPS_ATTENTION_BACKWARD_H_

#include <algorithm>
#include <cstdint>

#include "ops/attention/scores.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Tensors in a plan, and Layouts in a kernel.
template <typename T>
struct AttentionGradients {
  T output;     // What the forward pass gave.
  T logsumexp;  // Likewise.
  T of_output;
  T of_query;
  T of_key;
  T of_value;
  T of_scores;  // Absent, or zeroed: tiles outside the band are not written.
};

// One head of keys at a time, so that no two threads add to the same gradient.
// The weights are computed anew from the scores and their logsumexp.
template <typename Real>
class AttentionBackward {
 public:
  AttentionBackward(Run run, const AttentionOptions& options,
                    const AttentionInputs<Layout>& inputs,
                    const AttentionGradients<Layout>& gradients)
      : run_(run),
        scores_(run, options, inputs),
        scale_(static_cast<Real>(options.scale)),
        in_(inputs),
        g_(gradients),
        of_scores_(run.Scratch<Real>(kQueries * kKeys)),
        of_query_(Sums(kQueries, inputs.query)),
        of_key_(Sums(inputs.key.size(2), inputs.key)),
        of_value_(Sums(inputs.key.size(2), inputs.value)),
        row_(run.Scratch<Real>(inputs.value.size(3))) {}

  void Compute(int64_t batch, int64_t key_head) {
    Clear(of_key_);
    Clear(of_value_);
    const int64_t group = in_.query.size(1) / in_.key.size(1);
    for (int64_t head = key_head * group; head < (key_head + 1) * group;
         ++head) {
      for (int64_t first = 0; first < in_.query.size(2); first += kQueries)
        AddQueries(batch, head, first);
    }
    Store(scores_.OfHead(g_.of_key, key_head), of_key_, scale_);
    Store(scores_.OfHead(g_.of_value, key_head), of_value_, 1);
  }

 private:
  static constexpr int64_t kQueries = Scores<Real>::kQueries;
  static constexpr int64_t kKeys = Scores<Real>::kKeys;

  CardlessMatrix Sums(int64_t rows, Layout like) const {
    return MatrixIn(run_.Scratch<Real>(rows * like.size(3)), rows, like.size(3),
                    like.size(3));
  }

  static void Clear(const CardlessMatrix& sums) {
    std::fill_n(static_cast<Real*>(sums.data), sums.rows * sums.columns, 0);
  }

  static void Store(const CardlessMatrix& to, const CardlessMatrix& sums,
                    Real factor) {
    for (int64_t i = 0; i < sums.rows; ++i)
      StoreRow(to, i, static_cast<const Real*>(RowsOf(sums, i, 1).data),
               factor);
  }

  // The mean of a row's gradients under its weights: the output times its
  // gradient.
  Real Expectation(int64_t i) const {
    ForEachInRow(scores_.OfQueries(g_.output), i,
                 [&](int64_t j, auto y) { row_[j] = CastElement<Real>(y); });
    Real sum = 0;
    ForEachInRow(scores_.OfQueries(g_.of_output), i, [&](int64_t j, auto grad) {
      sum += row_[j] * CastElement<Real>(grad);
    });
    return sum;
  }

  void AddQueries(int64_t batch, int64_t head, int64_t first) {
    const int64_t rows = scores_.Seek(batch, head, first);
    const Row<const Real> logsumexp =
        View<const Real>(g_.logsumexp.abi())
            .row(batch * in_.query.size(1) + head);
    const CardlessMatrix of_output = scores_.OfQueries(g_.of_output);
    const CardlessMatrix of_query =
        RowsOf(of_query_, 0, std::min(kQueries, in_.query.size(2) - first));
    Clear(of_query);
    Real expectations[kQueries];
    for (int64_t i = 0; i < rows; ++i) expectations[i] = Expectation(i);

    scores_.ForEachTile([&](int64_t key, const CardlessMatrix& weights) {
      const int64_t count = weights.columns;
      const CardlessMatrix of_scores = MatrixIn(of_scores_, rows, count, kKeys);
      run_.Multiply(of_scores, of_output,
                    Transposed(scores_.OfKeys(in_.value, key, count)),
                    /*accumulate=*/false);
      for (int64_t i = 0; i < rows; ++i) {
        Real* gradient = of_scores_ + i * kKeys;
        Real* weight = scores_.row(i);
        scores_.Exponentiate(i, count, logsumexp[first + i]);
        scores_.Drop(i, key, count, gradient);
        for (int64_t j = 0; j < count; ++j)
          gradient[j] = weight[j] * (gradient[j] - expectations[i]);
        scores_.Drop(i, key, count, weight);
      }
      if (g_.of_scores)
        Store(ColumnsOf(scores_.OfQueries(g_.of_scores), key, count), of_scores,
              1);
      run_.Multiply(RowsOf(of_value_, key, count), Transposed(weights),
                    of_output, /*accumulate=*/true);
      run_.Multiply(RowsOf(of_key_, key, count), Transposed(of_scores),
                    scores_.OfQueries(in_.query), /*accumulate=*/true);
      run_.Multiply(RowsOf(of_query, 0, rows), of_scores,
                    scores_.OfKeys(in_.key, key, count), /*accumulate=*/true);
    });
    Store(RowsOf(scores_.OfHead(g_.of_query, head), first, of_query.rows),
          of_query, scale_);
  }

  Run run_;
  Scores<Real> scores_;
  Real scale_;
  AttentionInputs<Layout> in_;
  AttentionGradients<Layout> g_;
  Real* of_scores_;
  CardlessMatrix of_query_;
  CardlessMatrix of_key_;
  CardlessMatrix of_value_;
  Real* row_;
};

// Queues the gradients of Attend().
inline void AttendBackward(Call call, const AttentionOptions& options,
                           const AttentionInputs<Tensor>& inputs,
                           const AttentionGradients<Tensor>& g) {
  call.Dispatch<kWideFloats>(g.logsumexp.dtype(), [&]<typename Real>() {
    const auto kernel = [options](Run run, const AttentionInputs<Layout>& in,
                                  auto... gradients) {
      const int64_t heads = in.key.size(1);
      run.ForRanges(in.key.size(0) * heads, in.query.size(2) * in.key.size(2),
                    [&](int64_t begin, int64_t end) {
                      AttentionBackward<Real> backward(run, options, in,
                                                       {gradients...});
                      for (int64_t i = begin; i < end; ++i)
                        backward.Compute(i / heads, i % heads);
                    });
    };
    LaunchAttention(call, inputs, kernel, Reads(g.output), Reads(g.logsumexp),
                    Reads(g.of_output), Writes(g.of_query), Writes(g.of_key),
                    Writes(g.of_value), Updates(g.of_scores));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATTENTION_BACKWARD_H_
