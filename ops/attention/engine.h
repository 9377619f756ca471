// Tiled attention. Its memory does not grow with the sequence: the whole matrix
// of scores never exists.

#ifndef CARDLESS_OPS_ATTENTION_ENGINE_H_
#define CARDLESS_OPS_ATTENTION_ENGINE_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/plugin/kernel.h"
#include "core/plugin/math.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Query i sees the keys from i + shift - before to i + shift + after. The shift
// is 0, or aligns the last query with the last key.
struct Band {
  static constexpr int64_t kEndless = INT32_MAX;

  int64_t before = kEndless;
  int64_t after = kEndless;
  bool aligns_ends = false;
};

struct AttentionOptions {
  float scale = 1;
  Band band;
  // Rounds the products of queries and keys to half, before they are scaled.
  bool half_scores = false;
};

// All are [batch, heads, sequence, features], in any layout. Several heads of
// queries may share one of keys. The last three may be absent.
struct AttentionTensors {
  Tensor output;
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor bias;     // [batch, heads, queries, keys], added after scaling.
  Tensor dropped;  // Likewise, of bytes. Nonzero hides the key.
  Tensor lengths;  // [2, batch]: how many queries, and how many keys, are real.
};

// One head's tile of queries against each tile of keys in turn, with a running
// maximum and sum for the softmax. A query that sees no key gives zeros.
template <typename T>
class AttentionTile {
 public:
  static constexpr int64_t kQueries = 192;
  static constexpr int64_t kKeys = 384;

  struct Views {
    View<T> output;
    View<const T> query;
    View<const T> key;
    View<const T> value;
    View<const T> bias;
    View<const uint8_t> dropped;
    View<const int64_t> lengths;
  };

  AttentionTile(Run run, const AttentionOptions& options, const Views& views)
      : run_(run),
        options_(options),
        views_(views),
        features_(views.output.size(3)),
        scores_(run.Scratch<float>(kQueries * kKeys)),
        sums_(run.Scratch<float>(kQueries * features_)) {}

  void Compute(int64_t batch, int64_t head, int64_t first) {
    batch_ = batch;
    head_ = head;
    const int64_t queries = Length(0, views_.query);
    const int64_t keys = Length(1, views_.key);
    const int64_t rows = std::clamp<int64_t>(queries - first, 0, kQueries);
    const int64_t shift = options_.band.aligns_ends ? keys - queries : 0;
    const int64_t key_head = head / (views_.query.size(1) / views_.key.size(1));
    std::fill_n(sums_, kQueries * features_, 0);
    std::fill_n(maxima_, kQueries, -kInfinity);
    std::fill_n(totals_, kQueries, 0);

    // Tiles that lie wholly outside the band are skipped.
    const int64_t end =
        std::min(keys, first + rows + shift + options_.band.after);
    for (int64_t key =
             std::max<int64_t>(0, first + shift - options_.band.before);
         rows > 0 && key < end; key += kKeys) {
      const int64_t columns = std::min(kKeys, end - key);
      const CardlessMatrix scores = {scores_, kCardlessF32, rows,
                                     columns, kKeys,        1};
      CardlessMatrix transposed = Rows(views_.key, key_head, key, columns);
      std::swap(transposed.rows, transposed.columns);
      std::swap(transposed.row_stride, transposed.column_stride);
      run_.Multiply(scores, Rows(views_.query, head, first, rows), transposed,
                    /*accumulate=*/false);
      for (int64_t row = 0; row < rows; ++row) {
        Score(scores_ + row * kKeys, first + row, shift, key, columns);
        Exponentiate(row, columns);
      }
      run_.Multiply({sums_, kCardlessF32, rows, features_, features_, 1},
                    scores, Rows(views_.value, key_head, key, columns),
                    /*accumulate=*/true);
    }

    for (int64_t row = 0;
         row < std::min(kQueries, views_.output.size(2) - first); ++row) {
      const Row<T> output = RowOf(views_.output, head, first + row);
      const float factor = totals_[row] == 0 ? 0 : 1 / totals_[row];
      for (int64_t i = 0; i < features_; ++i)
        output[i] = sums_[row * features_ + i] * factor;
    }
  }

 private:
  using Floats = Lanes<Simd, float>;
  static constexpr int64_t kLanes = Simd::kLanes<float>;
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  int64_t Length(int which, Layout tensor) const {
    return views_.lengths ? views_.lengths.row(which)[batch_] : tensor.size(2);
  }

  template <typename Element>
  Row<Element> RowOf(View<Element> view, int64_t head, int64_t position) const {
    return {view.data() + batch_ * view.stride(0) + head * view.stride(1) +
                position * view.stride(2),
            view.stride(3)};
  }

  CardlessMatrix Rows(View<const T> view, int64_t head, int64_t first,
                      int64_t count) const {
    return {const_cast<T*>(RowOf(view, head, first).data),
            view.dtype(),
            count,
            view.size(3),
            view.stride(2),
            view.stride(3)};
  }

  // Scales and masks one query's products, and pads them to whole vectors.
  void Score(float* scores, int64_t query, int64_t shift, int64_t key,
             int64_t count) const {
    if (options_.half_scores) {
      for (int64_t i = 0; i < count; ++i) scores[i] = Half(scores[i]);
    }
    for (int64_t i = 0; i < count; ++i) scores[i] *= options_.scale;
    if (views_.bias) {
      const Row<const T> bias = RowOf(views_.bias, head_, query);
      for (int64_t i = 0; i < count; ++i) scores[i] += bias[key + i];
    }
    if (views_.dropped) {
      const Row<const uint8_t> dropped = RowOf(views_.dropped, head_, query);
      for (int64_t i = 0; i < count; ++i)
        scores[i] = dropped[key + i] != 0 ? -kInfinity : scores[i];
    }
    const int64_t diagonal = query + shift - key;
    std::fill_n(scores,
                std::clamp<int64_t>(diagonal - options_.band.before, 0, count),
                -kInfinity);
    std::fill(scores + std::clamp<int64_t>(diagonal + options_.band.after + 1,
                                           0, count),
              scores + (count + kLanes - 1) / kLanes * kLanes, -kInfinity);
  }

  // Turns a row of scores into weights, and rescales what was summed before.
  void Exponentiate(int64_t row, int64_t count) {
    float* scores = scores_ + row * kKeys;
    const auto load = [&](int64_t i) {
      return Floats::Wrap(Simd::Load<float>(scores + i));
    };
    Floats maxima = maxima_[row];
    for (int64_t i = 0; i < count; i += kLanes) maxima = Max(load(i), maxima);
    float maximum = maxima_[row];
    for (int lane = 0; lane < kLanes; ++lane)
      maximum = std::max<float>(maximum, maxima.value()[lane]);
    const float base = maximum == -kInfinity ? 0 : maximum;

    Floats totals = 0;
    for (int64_t i = 0; i < count; i += kLanes) {
      // What is too small to count would be denormal, which is slow to
      // multiply.
      constexpr float kNegligible = -64;
      const Floats exponent = load(i) - base;
      const Floats weights =
          Select(exponent < kNegligible, 0, Exp(Max(kNegligible, exponent)));
      Simd::Store(scores + i, weights.value());
      totals = totals + weights;
    }
    const float decay = Exp(Floats(maxima_[row] - base)).value()[0];
    maxima_[row] = maximum;
    totals_[row] *= decay;
    for (int lane = 0; lane < kLanes; ++lane)
      totals_[row] += totals.value()[lane];
    for (int64_t i = 0; i < features_; ++i) sums_[row * features_ + i] *= decay;
  }

  Run run_;
  AttentionOptions options_;
  Views views_;
  int64_t features_;
  float* scores_;
  float* sums_;
  float maxima_[kQueries];
  float totals_[kQueries];
  int64_t batch_ = 0;
  int64_t head_ = 0;
};

// Queues softmax(scale query key' + bias) value.
template <DtypeSet kAccepted>
void Attend(Call call, const AttentionOptions& options,
            const AttentionTensors& t) {
  call.Dispatch<kAccepted>(t.query.dtype(), [&]<typename T>() {
    using Tile = AttentionTile<T>;
    const auto kernel = [options](Run run, auto... tensors) {
      const typename Tile::Views views = {tensors...};
      const int64_t heads = views.query.size(1);
      const int64_t tiles =
          (views.query.size(2) + Tile::kQueries - 1) / Tile::kQueries;
      const int64_t cost =
          std::min(Tile::kQueries, views.query.size(2)) * views.key.size(2);
      run.ForRanges(views.query.size(0) * heads * tiles, cost,
                    [&](int64_t begin, int64_t end) {
                      Tile tile(run, options, views);
                      for (int64_t i = begin; i < end; ++i)
                        tile.Compute(i / tiles / heads, i / tiles % heads,
                                     i % tiles * Tile::kQueries);
                    });
    };
    Launch<Needs::kMultiply>(call, kernel, Writes(t.output), Reads(t.query),
                             Reads(t.key), Reads(t.value), Reads(t.bias),
                             Reads(t.dropped), Reads(t.lengths));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATTENTION_ENGINE_H_
