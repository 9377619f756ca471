// Attention over the keys that a token has chosen, and its gradients.

#ifndef CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_ATTENTION_WORKERS_H_
#define CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_ATTENTION_WORKERS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "ops/ascend/sparse_attention/chosen_keys.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct SparseOptions {
  float scale;
  // If this is not 0, a key is also the value. It then consists of features of
  // the type `element`, rotary features in the query's dtype, and an fp32 scale
  // for each tile of this many features.
  int64_t tile_size = 0;
  ElementType element = elements::kInt8;
};

class SparseForward {
 public:
  struct Tensors {
    Layout query, key, query_rope, key_rope, value, sinks, output, maxima,
        totals;
  };

  SparseForward(Run run, const ChosenKeys& chosen, SparseOptions options,
                const Tensors& tensors)
      : gemms_(run),
        chosen_(chosen),
        options_(options),
        t_(tensors),
        plain_(run, chosen, t_.query, t_.key),
        rotary_(run, chosen, t_.query_rope, t_.key_rope),
        values_(chosen.TileFor(options.tile_size == 0 ? t_.value : t_.query)),
        dequantized_(run.Scratch<float>(t_.query.size(2))),
        scores_(ScoreRows(run, t_.query.size(1), chosen.most())),
        sums_(run.Scratch<float>(t_.output.size(1) * t_.output.size(2))),
        totals_(run.Scratch<float>(t_.query.size(1))) {
    if (options.element.is_small_float()) decoder_.emplace(options.element);
  }

  void Compute(int64_t token) {
    const bool is_quantized = options_.tile_size != 0;
    const int64_t heads = t_.output.size(1);
    const int64_t features = t_.output.size(2);
    chosen_.ForEachTile([&](int64_t first, int64_t count) {
      const CardlessMatrix tile = ColumnsOf(scores_, first, count);
      if (is_quantized)
        return gemms_.DotRows(tile, TokenMatrix(t_.query, token),
                              Dequantize(first, count), /*accumulate=*/false);
      plain_.Score(tile, token, first, /*accumulate=*/false);
      rotary_.Score(tile, token, first, /*accumulate=*/true);
    });
    for (int64_t head = 0; head < heads; ++head) Weigh(token, head);
    std::fill_n(sums_, heads * features, 0);
    chosen_.ForEachTile([&](int64_t first, int64_t count) {
      gemms_.Multiply(MatrixIn(sums_, heads, features, features),
                      ColumnsOf(scores_, first, count),
                      is_quantized
                          ? ColumnsOf(Dequantize(first, count), 0, features)
                          : chosen_.Gather(values_, t_.value, first, count),
                      /*accumulate=*/true);
    });
    StoreScaled(TokenMatrix(t_.output, token), sums_, [&](int64_t head) {
      return totals_[head] == 0 ? 0 : 1 / totals_[head];
    });
  }

 private:
  void Weigh(int64_t token, int64_t head) {
    auto* const row = RowStart<float>(scores_, head);
    int64_t count = chosen_.count();
    ScaleRow(row, count, options_.scale);
    // A sink is one more score, which has no value.
    if (t_.sinks) row[count++] = *TokenRow<const float>(t_.sinks, head);
    const float greatest = GreatestScore(row, count);
    const float base = greatest == kNoScore ? 0 : greatest;
    totals_[head] = ExponentiateScores(row, count, base);
    if (!t_.maxima) return;
    TokenRow<float>(t_.maxima, token)[head] = base;
    TokenRow<float>(t_.totals, token)[head] = totals_[head];
  }

  // As on the card, the keys are rounded to the dtype of the query.
  CardlessMatrix Dequantize(int64_t first, int64_t count) const {
    const int64_t features = t_.output.size(2);
    const int64_t rotary = values_.columns - features;
    const int64_t size = options_.tile_size;
    const Dtype dtype = t_.output.dtype();
    for (int64_t i = 0; i < count; ++i) {
      char* const bytes = chosen_.RowOf(t_.key, first + i);
      const char* scales = bytes + features + rotary * SizeOf(dtype);
      float* const to = dequantized_;
      if (decoder_) {
        decoder_->Decode(to, reinterpret_cast<const uint8_t*>(bytes), 0,
                         features);
      } else {
        std::copy_n(reinterpret_cast<const int8_t*>(bytes), features, to);
      }
      for (int64_t at = 0; at < features; at += size, scales += sizeof(float)) {
        float scale;
        __builtin_memcpy(&scale, scales, sizeof scale);
        ScaleRow(to + at, size, scale);
      }
      LoadRow({bytes + features, dtype, 1, rotary, rotary, 1}, 0,
              to + features);
      StoreRow(values_, i, to);
    }
    return RowsOf(values_, 0, count);
  }

  Gemms<float> gemms_;
  const ChosenKeys& chosen_;
  SparseOptions options_;
  Tensors t_;
  FeaturePart plain_;
  FeaturePart rotary_;
  CardlessMatrix values_;
  float* dequantized_;
  CardlessMatrix scores_;
  float* sums_;
  float* totals_;
  std::optional<Decoder> decoder_;
};

class SparseBackward {
 public:
  // `of_x` is the gradient with respect to x. Without `of_value`, that of the
  // values is added to `of_key`.
  struct Tensors {
    Layout query, key, query_rope, key_rope, value, output, of_output, maxima,
        totals, of_query, of_key, of_query_rope, of_key_rope, of_value;
  };

  SparseBackward(Run run, const ChosenKeys& chosen, float scale,
                 const Tensors& tensors)
      : chosen_(chosen),
        scale_(scale),
        t_(tensors),
        plain_(run, chosen, t_.query, t_.key),
        rotary_(run, chosen, t_.query_rope, t_.key_rope),
        values_(run, chosen, t_.of_output, t_.value),
        weights_(ScoreRows(run, t_.query.size(1), ChosenKeys::kTile)),
        of_scores_(ScoreRows(run, t_.query.size(1), ChosenKeys::kTile)),
        means_(run.Scratch<float>(t_.query.size(1))),
        gemms_(run) {}

  void Compute(int64_t token) {
    for (int64_t head = 0; head < weights_.rows; ++head)
      gemms_.DotRows(MatrixIn(means_ + head, 1, 1, 1),
                     RowsOf(TokenMatrix(t_.output, token), head, 1),
                     RowsOf(TokenMatrix(t_.of_output, token), head, 1),
                     /*accumulate=*/false);
    chosen_.ForEachTile([&](int64_t first, int64_t count) {
      const CardlessMatrix weights = ColumnsOf(weights_, 0, count);
      const CardlessMatrix of_scores = ColumnsOf(of_scores_, 0, count);
      plain_.Score(weights, token, first, /*accumulate=*/false);
      rotary_.Score(weights, token, first, /*accumulate=*/true);
      RestoreProbabilities(weights, scale_, TokenRow<float>(t_.maxima, token),
                           TokenRow<float>(t_.totals, token));
      values_.Score(of_scores, token, first, /*accumulate=*/false);
      for (int64_t head = 0; head < weights.rows; ++head) {
        const float* const weight = RowStart<float>(weights, head);
        auto* const row = RowStart<float>(of_scores, head);
        const float mean = means_[head];
        const float scale = scale_;
        for (int64_t j = 0; j < count; ++j)
          row[j] = weight[j] * (row[j] - mean) * scale;
      }
      values_.AddToKeys(weights, token, first,
                        t_.of_value ? t_.of_value : t_.of_key);
      plain_.Differentiate(of_scores, token, first, t_.of_query, t_.of_key);
      rotary_.Differentiate(of_scores, token, first, t_.of_query_rope,
                            t_.of_key_rope);
    });
  }

 private:
  const ChosenKeys& chosen_;
  float scale_;
  Tensors t_;
  FeaturePart plain_;
  FeaturePart rotary_;
  FeaturePart values_;
  CardlessMatrix weights_;
  CardlessMatrix of_scores_;
  // For each head, the mean of the probabilities' gradient under the softmax.
  float* means_;
  Gemms<float> gemms_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_ATTENTION_WORKERS_H_
