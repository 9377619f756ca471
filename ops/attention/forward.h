#ifndef CARDLESS_OPS_ATTENTION_FORWARD_H_
#define CARDLESS_OPS_ATTENTION_FORWARD_H_

#include <algorithm>
#include <cstdint>

#include "ops/attention/scores.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A tile of queries at a time, with a running maximum and sum for the softmax.
// A query that sees no key gives zeros.
template <typename Real>
class AttentionForward {
 public:
  static constexpr int64_t kQueries = Scores<Real>::kQueries;

  AttentionForward(Run run, const AttentionOptions& options,
                   const AttentionInputs<Layout>& inputs, Layout output,
                   Layout logsumexp)
      : run_(run),
        scores_(run, options, inputs),
        value_(inputs.value),
        output_(output),
        logsumexp_(logsumexp.abi()),
        features_(output.size(3)),
        sums_(run.Scratch<Real>(kQueries * features_)) {}

  void Compute(int64_t batch, int64_t head, int64_t first) {
    const int64_t rows = scores_.Seek(batch, head, first);
    const int64_t written = std::min(kQueries, output_.size(2) - first);
    std::fill_n(sums_, written * features_, 0);
    std::fill_n(maxima_, written, -kInfinity);
    std::fill_n(totals_, written, 0);
    scores_.ForEachTile([&](int64_t key, const CardlessMatrix& weights) {
      for (int64_t i = 0; i < rows; ++i) {
        Weigh(i, weights.columns);
        scores_.Drop(i, key, weights.columns, scores_.row(i));
      }
      run_.Multiply(MatrixIn(sums_, rows, features_, features_), weights,
                    scores_.OfKeys(value_, key, weights.columns),
                    /*accumulate=*/true);
    });
    for (int64_t i = 0; i < written; ++i) {
      const bool is_blind = totals_[i] == 0;
      StoreRow<Real>(scores_.OfHead(output_, head), first + i,
                     sums_ + i * features_, is_blind ? 0 : 1 / totals_[i]);
      if (!logsumexp_) continue;
      logsumexp_.row(batch * output_.size(1) + head)[first + i] =
          is_blind ? 0
                   : static_cast<Real>(maxima_[i] + __builtin_log(totals_[i]));
    }
  }

 private:
  static constexpr Real kInfinity = Scores<Real>::kInfinity;

  // Turns a row of scores into weights, and rescales what was summed before.
  void Weigh(int64_t i, int64_t count) {
    const Real maximum = scores_.Greatest(i, count, maxima_[i]);
    const Real base = maximum == -kInfinity ? 0 : maximum;
    const Real decay = Exp(Lanes<Simd, Real>(maxima_[i] - base)).value()[0];
    maxima_[i] = maximum;
    totals_[i] = totals_[i] * decay + scores_.Exponentiate(i, count, base);
    for (int64_t j = 0; j < features_; ++j) sums_[i * features_ + j] *= decay;
  }

  Run run_;
  Scores<Real> scores_;
  Layout value_;
  Layout output_;
  View<Real> logsumexp_;
  int64_t features_;
  Real* sums_;
  Real maxima_[kQueries];
  Real totals_[kQueries];
};

// Queues output = dropout(softmax(scale query key' + bias)) value. `logsumexp`
// is absent, or [batch, heads, queries] of the lane type.
template <DtypeSet kLaneTypes = kWideFloats>
void Attend(Call call, const AttentionOptions& options,
            const AttentionInputs<Tensor>& inputs, Tensor output,
            Tensor logsumexp = {}) {
  call.Dispatch<kLaneTypes>(LaneType(output.dtype()), [&]<typename Real>() {
    using Forward = AttentionForward<Real>;
    const auto kernel = [options](Run run, const AttentionInputs<Layout>& in,
                                  Layout output, Layout logsumexp) {
      const int64_t heads = output.size(1);
      const int64_t tiles =
          (output.size(2) + Forward::kQueries - 1) / Forward::kQueries;
      const int64_t cost =
          std::min(Forward::kQueries, output.size(2)) * in.key.size(2);
      run.ForRanges(output.size(0) * heads * tiles, cost,
                    [&](int64_t begin, int64_t end) {
                      Forward forward(run, options, in, output, logsumexp);
                      for (int64_t i = begin; i < end; ++i)
                        forward.Compute(i / tiles / heads, i / tiles % heads,
                                        i % tiles * Forward::kQueries);
                    });
    };
    LaunchAttention(call, inputs, kernel, Writes(output), Writes(logsumexp));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATTENTION_FORWARD_H_
