// Computes attention scores one tile at a time. The whole score matrix is never
// stored, so memory does not grow with the square of the sequence length.

#ifndef CARDLESS_OPS_LIB_ATTENTION_SCORES_H_
#define CARDLESS_OPS_LIB_ATTENTION_SCORES_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "core/plugin/math.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"
#include "ops/lib/attention/problem.h"
#include "ops/lib/attention/small_gemms.h"
#include "ops/lib/common/dropout_bits.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The scores of a tile of one head's queries against each tile of keys in turn.
template <typename Real>
class Scores {
 public:
  static constexpr int64_t kQueries = 192;
  static constexpr int64_t kKeys = 384;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  static constexpr int64_t kLanes = Simd::kLanes<Real>;
  using Vector = Lanes<Simd, Real>;

  static Vector Load(const Real* from) {
    return Vector::Wrap(Simd::Load<Real>(from));
  }

  Scores(Run run, const AttentionOptions& options,
         const AttentionInputs<Layout>& inputs)
      : gemms_(run),
        options_(options),
        in_(inputs),
        scores_(run.Scratch<Real>(kQueries * kKeys)) {
    const auto scale = static_cast<Real>(options.scale);
    const bool only_masks = scale > 0 && !in_.bias && !in_.slopes;
    (only_masks ? late_scale_ : early_scale_) = scale;
    int64_t features = 0;
    for (const Layout tensor : {in_.key, in_.more_key, in_.value}) {
      if (tensor && IsInStrips(tensor))
        features = std::max(features, tensor.size(3) * tensor.size(4));
    }
    if (features > 0) unpacked_ = run.Scratch<Real>(kKeys * features);
  }

  // Selects the tile of a sample's queries that starts at `first`, and returns
  // the number of queries in it.
  int64_t Seek(int64_t batch, int64_t head, int64_t first) {
    batch_ = batch;
    head_ = head;
    first_ = first;
    sample_ = Samples(options_, in_)[batch];
    shift_ = sample_.band.aligns_ends
                 ? sample_.keys.count - sample_.queries.count
                 : 0;
    return rows_ =
               std::clamp<int64_t>(sample_.queries.count - first, 0, kQueries);
  }

  // Computes each tile of scores that the band and the block mask do not hide
  // entirely, and calls `body(first_key, tile)` for it.
  void ForEachTile(auto body) {
    const int64_t end = std::min(sample_.keys.count, EndOfBand(rows_ - 1));
    for (int64_t key = std::max<int64_t>(0, StartOfBand(0));
         rows_ > 0 && key < end; key += kKeys) {
      const CardlessMatrix tile =
          MatrixIn(scores_, rows_, std::min(kKeys, end - key), kKeys);
      if (has_blocks() && !ShowsAnyBlock(key, tile.columns)) continue;
      MultiplyInto(tile, in_.query, in_.key, in_.key_numbers, key,
                   /*accumulate=*/false);
      if (in_.more_query)
        MultiplyInto(tile, in_.more_query, in_.more_key, {}, key,
                     /*accumulate=*/true);
      for (int64_t i = 0; i < rows_; ++i) ScaleAndMask(i, key, tile.columns);
      body(key, tile);
    }
  }

  Real* row(int64_t i) const { return scores_ + i * kKeys; }
  Real sink() const {
    return in_.sink ? View<const Real>(in_.sink.abi()).row(0)[head_]
                    : -kInfinity;
  }

  // These three return the part of a tensor that belongs to the current
  // queries, to a range of the sample's keys, or to both.
  CardlessMatrix OfQueries(Layout tensor) const {
    return RowsOf(OfHead(tensor, batch_), sample_.queries.first + first_,
                  rows_);
  }
  CardlessMatrix OfKeys(Layout tensor, int64_t first, int64_t count) const {
    return RowsOf(OfHead(tensor, batch_), sample_.keys.first + first, count);
  }
  CardlessMatrix OfScores(Layout tensor, int64_t key, int64_t count) const {
    if (options_.is_packed)
      return ColumnsOf(RowsOf(OfHead(tensor, batch_), first_, rows_), key,
                       count);
    return ColumnsOf(OfQueries(tensor), sample_.keys.first + key, count);
  }

  // Like OfKeys(), but also for paged and quantized storage. Calls
  // `body(offset, piece)` for consecutive pieces of the range, where `offset`
  // is the number of keys in the earlier pieces.
  void ForEachPiece(Layout tensor, const Dequantization<Layout>& numbers,
                    int64_t first, int64_t count, auto body) const {
    for (int64_t done = 0; done < count;) {
      const int64_t size = tensor.size(2);
      const int64_t left_in_page =
          size - (sample_.keys.first + first + done) % size;
      const CardlessMatrix piece =
          IsInStrips(tensor) ? Unpack(tensor, numbers, first, count)
                             : RowsOf(AtKey(tensor, first + done, is_paged()),
                                      0, std::min(count - done, left_in_page));
      body(done, piece);
      done += piece.rows;
    }
  }

  // Returns the greatest score of row i.
  Real Greatest(int64_t i) const {
    Vector even = -kInfinity;
    // Two accumulators hide the latency of Max().
    Vector odd = -kInfinity;
    for (int64_t j = 0; j < lengths_[i]; j += kLanes)
      even = std::exchange(odd, Max(Load(row(i) + j), even));
    const auto greater = [](auto a, auto b) { return a > b ? a : b; };
    return FoldLanes(Max(even, odd).value(), greater) * late_scale_;
  }

  // Replaces each score of row i by exp(score - base), and returns their sum.
  Real Exponentiate(int64_t i, Real base) const {
    // Weights below exp(-64) are flushed to zero. They are too small to matter,
    // and could lead to denormals, which are slow to multiply.
    constexpr Real kNegligible = -64;
    const Vector scale = late_scale_;
    Real* const scores = row(i);
    Vector totals = 0;
    for (int64_t j = 0, length = lengths_[i]; j < length; j += kLanes) {
      // This is not a fused multiply-add, so that the greatest score gives an
      // exponent of exactly 0.
      const Vector exponent = Load(scores + j) * scale - base;
      const Vector weights =
          Select(exponent < kNegligible, 0, ExpOfNonPositive(exponent));
      Simd::Store(scores + j, weights.value());
      totals = totals + weights;
    }
    return FoldLanes(totals.value(), [](auto a, auto b) { return a + b; });
  }

  // Applies the dropout mask of row i, from `key` on, to `count` values.
  void Drop(int64_t i, int64_t key, int64_t count, Real* values) const {
    if (options_.dropout == 0) return;
    const uint64_t first =
        sample_.scores_before * in_.query.size(1) +
        (head_ * sample_.queries.count + first_ + i) * sample_.keys.count + key;
    const auto gain = static_cast<Real>(
        options_.dropout < 1 ? 1 / (1 - options_.dropout) : 0);
    if (in_.kept) {
      const uint8_t* bytes = View<const uint8_t>(in_.kept.abi()).data();
      for (int64_t j = 0; j < count; ++j)
        values[j] *=
            (bytes[(first + j) / 8] >> (first + j) % 8 & 1) != 0 ? gain : 0;
      return;
    }
    const auto word = [](Layout tensor) {
      return tensor ? *View<const int64_t>(tensor.abi()).data() : 0;
    };
    const DropoutBits bits({word(in_.seed), word(in_.offset)},
                           options_.dropout);
    for (int64_t j = 0; j < count; ++j)
      values[j] *= bits.Keeps(first + j) ? gain : 0;
  }

 private:
  static bool IsInStrips(Layout tensor) { return tensor.rank() == 5; }
  bool has_blocks() const { return in_.blocks || in_.selected; }
  bool is_paged() const { return static_cast<bool>(in_.pages); }

  // Returns the matrix of the head of `tensor` that serves the current query
  // head, from `row` on. `outer` is the batch element or the page.
  CardlessMatrix OfHead(Layout tensor, int64_t outer, int64_t row = 0) const {
    const int64_t heads = in_.query.size(1);
    const int64_t head =
        tensor.size(1) == heads ? head_ : head_ / (heads / tensor.size(1));
    return MatrixAt(tensor, outer * tensor.stride(0) + head * tensor.stride(1) +
                                row * tensor.stride(2));
  }

  // Returns the matrix whose first row belongs to the given key of the sample.
  CardlessMatrix AtKey(Layout tensor, int64_t key, bool is_paged) const {
    const int64_t at = sample_.keys.first + key;
    if (!is_paged) return OfHead(tensor, batch_, at);
    const int64_t size = tensor.size(2);
    return OfHead(tensor,
                  View<const int32_t>(in_.pages.abi()).row(batch_)[at / size],
                  at % size);
  }

  CardlessMatrix Unpack(Layout tensor, const Dequantization<Layout>& numbers,
                        int64_t first, int64_t count) const {
    constexpr DtypeSet kStored =
        1 << kCardlessF16 | 1 << kCardlessBF16 | 1 << kCardlessI8;
    const int64_t width = tensor.size(4);
    const int64_t features = tensor.size(3) * width;
    for (int64_t i = 0; i < count; ++i) {
      Real* to = unpacked_ + i * features;
      const CardlessMatrix strips = AtKey(tensor, first + i, is_paged());
      for (int64_t strip = 0; strip < strips.rows; ++strip) {
        ForEachInRow<kStored>(strips, strip, [&](int64_t j, auto x) {
          to[strip * width + j] = CastElement<Real>(x);
        });
      }
      const auto apply = [&](Layout operand, auto body) {
        if (operand)
          ForEachInRow<1 << kCardlessF32>(
              AtKey(operand, first + i, options_.has_paged_scales), 0, body);
      };
      apply(numbers.offset, [&](int64_t j, float offset) { to[j] += offset; });
      apply(numbers.scale, [&](int64_t j, float scale) { to[j] *= scale; });
    }
    return MatrixIn(unpacked_, count, features, features);
  }

  int64_t StartOfBand(int64_t i) const {
    return first_ + i + shift_ - sample_.band.before;
  }
  int64_t EndOfBand(int64_t i) const {
    return std::max(first_ + i + shift_ + sample_.band.after + 1,
                    sample_.prefix);
  }

  void MultiplyInto(const CardlessMatrix& tile, Layout query, Layout key,
                    const Dequantization<Layout>& numbers, int64_t first,
                    bool accumulate) const {
    ForEachPiece(key, numbers, first, tile.columns,
                 [&](int64_t at, const CardlessMatrix& keys) {
                   gemms_.DotRows(ColumnsOf(tile, at, keys.rows),
                                  OfQueries(query), keys, accumulate);
                 });
  }

  bool ShowsBlock(int64_t i, int64_t block) const {
    if (in_.selected) {
      bool is_listed = false;
      ForEachInRow<1 << kCardlessI32>(
          OfQueries(in_.selected), i,
          [&](int64_t, int32_t listed) { is_listed |= listed == block; });
      return is_listed;
    }
    const CardlessMatrix row =
        OfHead(in_.blocks, batch_, (first_ + i) / options_.queries_in_block);
    return static_cast<const uint8_t*>(row.data)[block * row.column_stride] !=
           0;
  }

  bool ShowsAnyBlock(int64_t key, int64_t count) const {
    const int64_t size = options_.keys_in_block;
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t block = key / size; block * size < key + count; ++block) {
        if (ShowsBlock(i, block)) return true;
      }
    }
    return false;
  }

  void HideBlocks(int64_t i, int64_t key, int64_t count) const {
    const int64_t size = options_.keys_in_block;
    for (int64_t block = key / size; block * size < key + count; ++block) {
      if (ShowsBlock(i, block)) continue;
      std::fill(row(i) + std::max<int64_t>(block * size - key, 0),
                row(i) + std::min((block + 1) * size - key, count), -kInfinity);
    }
  }

  void HideLastKeys(int64_t i, int64_t key, int64_t count) const {
    const View<const uint8_t> mask(in_.dropped_last.abi());
    const Row<const uint8_t> hides =
        mask.row(batch_ * mask.size(1) + first_ + i);
    const int64_t start = sample_.keys.count - sample_.queries.count - key;
    for (int64_t j = std::max<int64_t>(start, 0); j < count; ++j) {
      if (hides[j - start] != 0) row(i)[j] = -kInfinity;
    }
  }

  void AddSlope(int64_t i, int64_t key, int64_t count) const {
    const float slope = View<const float>(in_.slopes.abi()).row(batch_)[head_];
    const int64_t query = first_ + i + options_.query_offset.value_or(shift_);
    for (int64_t j = 0; j < count; ++j) {
      const float distance =
          __builtin_fabsf(static_cast<float>(query - key - j));
      row(i)[j] += slope * (options_.roots_distances ? __builtin_sqrtf(distance)
                                                     : distance);
    }
  }

  // Scales row i and applies its bias and masks. Only the part up to the end of
  // the band, padded to whole vectors, holds scores afterwards. The rest is set
  // to 0, which is already its final weight.
  void ScaleAndMask(int64_t i, int64_t key, int64_t columns) {
    Real* scores = row(i);
    const int64_t count = std::clamp<int64_t>(EndOfBand(i) - key, 0, columns);
    if (options_.half_scores) {
      for (int64_t j = 0; j < count; ++j)
        scores[j] = CastElement<Half>(scores[j]);
    }
    if (const Real scale = early_scale_; scale != 1) {
      for (int64_t j = 0; j < count; ++j) scores[j] *= scale;
    }
    if (in_.bias) {
      const auto factor = static_cast<Real>(options_.bias_scale);
      ForEachInRow(OfScores(in_.bias, key, count), i,
                   [&](int64_t j, auto bias) {
                     scores[j] += CastElement<Real>(bias) * factor;
                   });
    }
    if (in_.dropped) {
      CardlessMatrix dropped = OfScores(in_.dropped, key, count);
      dropped.dtype = kCardlessU8;
      ForEachInRow<1 << kCardlessU8>(dropped, i, [&](int64_t j, uint8_t hides) {
        scores[j] = hides != 0 ? -kInfinity : scores[j];
      });
    }
    if (in_.slopes) AddSlope(i, key, count);
    if (has_blocks()) HideBlocks(i, key, count);
    if (in_.dropped_last) HideLastKeys(i, key, count);

    std::fill_n(scores, std::clamp<int64_t>(StartOfBand(i) - key, 0, count),
                -kInfinity);
    lengths_[i] = (count + kLanes - 1) / kLanes * kLanes;
    if (const int used = static_cast<int>(count % kLanes); used != 0) {
      Real* const last = scores + count - used;
      const Vector lanes = Vector::Wrap(LaneIndices<Real>());
      Simd::Store(last, Select(lanes < used, Load(last), -kInfinity).value());
    }
    for (int64_t j = lengths_[i]; j < columns; j += kLanes)
      Simd::Store(scores + j, Register<Real>{});
  }

  Gemms<Real> gemms_;
  AttentionOptions options_;
  AttentionInputs<Layout> in_;
  Real* scores_;
  int64_t lengths_[kQueries];
  // One of these is the scale and the other is 1. The late scale is applied
  // during exponentiation, which saves a pass, but is only correct if the scale
  // is positive and nothing is added to the scores.
  Real early_scale_ = 1;
  Real late_scale_ = 1;
  Real* unpacked_ = nullptr;
  int64_t batch_ = 0;
  int64_t head_ = 0;
  int64_t first_ = 0;
  int64_t rows_ = 0;
  Sample sample_;
  int64_t shift_ = 0;
};

// Copies row i of `from` to `to`.
template <typename Real>
void LoadRow(const CardlessMatrix& from, int64_t i, Real* to) {
  if (!HasVectorRows<Real>(from)) {
    return ForEachInRow(
        from, i, [&](int64_t j, auto x) { to[j] = CastElement<Real>(x); });
  }
  VisitDtype<kLoadedAs<Real>>(from.dtype, [&]<typename T>() {
    ForEachVector<kLanesFor<T>>(
        from.columns,
        [to, row = RowStart<const T>(from, i)](int64_t j, auto... count) {
          StoreLanes(to + j, LoadLanes(row + j, count...), count...);
        });
  });
}

// Stores row i of the dense matrix `sums` in `to`, multiplied by `factor(i)`.
template <typename Real>
void StoreScaled(CardlessMatrix to, const Real* sums, auto factor) {
  if (!HasVectorRows<Real>(to)) {
    for (int64_t i = 0; i < to.rows; ++i, sums += to.columns) {
      ForEachInRow(to, i, [&, scale = factor(i)]<typename T>(int64_t j, T& y) {
        y = CastElement<T>(sums[j] * scale);
      });
    }
    return;
  }
  VisitDtype<kLoadedAs<Real>>(to.dtype, [&]<typename T>() {
    for (int64_t i = 0; i < to.rows; ++i, sums += to.columns) {
      ForEachVector<kLanesFor<T>>(to.columns, [sums, row = RowStart<T>(to, i),
                                               scale = factor(i)](
                                                  int64_t j, auto... count) {
        StoreLanes(row + j, LoadLanes(sums + j, count...) * scale, count...);
      });
    }
  });
}

// This is the inverse of LoadRow().
template <typename Real>
void StoreRow(const CardlessMatrix& to, int64_t i, const Real* from) {
  StoreScaled(RowsOf(to, i, 1), from, [](int64_t) { return Real{1}; });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_SCORES_H_
