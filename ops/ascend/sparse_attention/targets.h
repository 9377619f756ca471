// The distribution that the lightning indexer is trained to predict. In both
// classes, Of(token) returns the attention's probability of each chosen key,
// summed over the heads.

#ifndef CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_TARGETS_H_
#define CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_TARGETS_H_

#include <algorithm>
#include <cstdint>

#include "ops/ascend/sparse_attention/chosen_keys.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct TargetTensors {
  Layout query, key, query_rope, key_rope, maxima, totals;
};

inline void AddRow(float* sums, const float* row, int64_t count) {
  for (int64_t j = 0; j < count; ++j) sums[j] += row[j];
}

// All the heads of a token share its keys, so they form one GEMM.
class SparseTarget {
 public:
  SparseTarget(Run run, const ChosenKeys& chosen, float scale,
               const TargetTensors& t)
      : chosen_(chosen),
        scale_(scale),
        t_(t),
        plain_(run, chosen, t.query, t.key),
        rotary_(run, chosen, t.query_rope, t.key_rope),
        products_(ScoreRows(run, t.query.size(1), ChosenKeys::kTile)),
        sums_(run.Scratch<float>(chosen.most())) {}

  const float* Of(int64_t token) const {
    std::fill_n(sums_, chosen_.count(), 0);
    chosen_.ForEachTile([&](int64_t first, int64_t count) {
      const CardlessMatrix tile = ColumnsOf(products_, 0, count);
      plain_.Score(tile, token, first, /*accumulate=*/false);
      rotary_.Score(tile, token, first, /*accumulate=*/true);
      RestoreProbabilities(tile, scale_, TokenRow<float>(t_.maxima, token),
                           TokenRow<float>(t_.totals, token));
      for (int64_t head = 0; head < tile.rows; ++head)
        AddRow(sums_ + first, RowStart<float>(tile, head), count);
    });
    return sums_;
  }

 private:
  const ChosenKeys& chosen_;
  float scale_;
  TargetTensors t_;
  FeaturePart plain_;
  FeaturePart rotary_;
  CardlessMatrix products_;
  float* sums_;
};

// Each head may have keys of its own, but a sample's tokens share them. So a
// run of tokens forms one GEMM, whose results are kept for the later ones.
class DenseTarget {
 public:
  DenseTarget(Run run, const ChosenKeys& chosen, float scale,
              const TargetTensors& t)
      : gemms_(run),
        chosen_(chosen),
        scale_(scale),
        t_(t),
        products_(ScoreRows(run, kTokens, chosen.most())),
        sums_(ScoreRows(run, kTokens, chosen.most())) {}

  // The tokens have to come in order.
  const float* Of(int64_t token) {
    if (token >= end_) Advance(token);
    return RowStart<float>(sums_, token - first_);
  }

 private:
  static constexpr int64_t kTokens = 96;

  void Advance(int64_t token) {
    const Reach* const reaches = chosen_.reaches().data();
    const int64_t limit = std::min(token + kTokens, t_.query.size(0));
    first_ = end_ = token;
    while (end_ < limit && reaches[end_].count > 0 &&
           reaches[end_].sample == reaches[token].sample)
      ++end_;
    const CardlessMatrix products = ColumnsOf(
        RowsOf(products_, 0, end_ - first_), 0, reaches[end_ - 1].count);
    for (int64_t i = 0; i < products.rows; ++i)
      std::fill_n(RowStart<float>(sums_, i), products.columns, 0);
    for (int64_t head = 0; head < t_.query.size(1); ++head) {
      Multiply(products, t_.query, t_.key, head, /*accumulate=*/false);
      if (t_.query_rope)
        Multiply(products, t_.query_rope, t_.key_rope, head,
                 /*accumulate=*/true);
      for (int64_t i = 0; i < products.rows; ++i) {
        const int64_t count = reaches[first_ + i].count;
        RestoreProbabilities(ColumnsOf(RowsOf(products, i, 1), 0, count),
                             scale_,
                             TokenRow<float>(t_.maxima, first_ + i) + head,
                             TokenRow<float>(t_.totals, first_ + i) + head);
        AddRow(RowStart<float>(sums_, i), RowStart<float>(products, i), count);
      }
    }
  }

  void Multiply(const CardlessMatrix& products, Layout query, Layout key,
                int64_t head, bool accumulate) const {
    const int64_t features = query.size(2);
    const int64_t group = query.size(1) / (key.size(2) / features);
    CardlessMatrix queries =
        RowsOf(TokenMatrix(query, first_), head, products.rows);
    queries.row_stride = query.stride(0);
    const CardlessMatrix keys = {chosen_.RowOf(key, 0), key.dtype(),
                                 products.columns,      key.size(2),
                                 key.stride(1),         1};
    gemms_.DotRows(products, queries,
                   ColumnsOf(keys, head / group * features, features),
                   accumulate);
  }

  Gemms<float> gemms_;
  const ChosenKeys& chosen_;
  float scale_;
  TargetTensors t_;
  CardlessMatrix products_;
  CardlessMatrix sums_;
  int64_t first_ = 0;
  int64_t end_ = 0;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_TARGETS_H_
