// What attention computes, and a tile of its scores. The whole matrix of them
// never exists, so memory does not grow with the square of the sequence.

#ifndef CARDLESS_OPS_ATTENTION_SCORES_H_
#define CARDLESS_OPS_ATTENTION_SCORES_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/plugin/kernel.h"
#include "core/plugin/math.h"
#include "core/plugin/matrix.h"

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
  double scale = 1;
  Band band;
  // Rounds the products of queries and keys to half, before they are scaled.
  bool half_scores = false;
  double dropout = 0;
};

// Tensors in a plan, and Layouts in a kernel. The first three are [batch,
// heads, sequence, features], in any layout; several heads of queries may share
// one of keys. The others may be absent.
template <typename T>
struct AttentionInputs {
  T query;
  T key;
  T value;
  T bias;     // [batch, heads, queries, keys], added after scaling.
  T dropped;  // Likewise, of bytes. Nonzero hides the key.
  T lengths;  // [2, batch] of I64: how many queries, and how many keys, are
              // real.
  T seed;     // An I64 that decides the dropout.
};

// Queues `kernel(run, inputs, views of uses...)`.
template <typename Kernel>
void LaunchAttention(Call call, const AttentionInputs<Tensor>& in,
                     Kernel kernel, auto... uses) {
  const auto unpack =
      [kernel](Run run, const CardlessTensor* query, const CardlessTensor* key,
               const CardlessTensor* value, const CardlessTensor* bias,
               const CardlessTensor* dropped, const CardlessTensor* lengths,
               const CardlessTensor* seed, auto... others) {
        kernel(run,
               {Layout(query), Layout(key), Layout(value), Layout(bias),
                Layout(dropped), Layout(lengths), Layout(seed)},
               Layout(others)...);
      };
  Launch<Needs::kMultiply>(call, unpack, Reads(in.query), Reads(in.key),
                           Reads(in.value), Reads(in.bias), Reads(in.dropped),
                           Reads(in.lengths), Reads(in.seed), uses...);
}

// Some queries of one head, against each tile of keys in turn.
template <typename Real>
class Scores {
 public:
  static constexpr int64_t kQueries = 192;
  static constexpr int64_t kKeys = 384;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  Scores(Run run, const AttentionOptions& options,
         const AttentionInputs<Layout>& inputs)
      : run_(run),
        options_(options),
        in_(inputs),
        scores_(run.Scratch<Real>(kQueries * kKeys)) {}

  // Goes to the queries from `first`. Gives how many of them are real.
  int64_t Seek(int64_t batch, int64_t head, int64_t first) {
    batch_ = batch;
    head_ = head;
    first_ = first;
    const int64_t queries = Length(0, in_.query);
    keys_ = Length(1, in_.key);
    shift_ = options_.band.aligns_ends ? keys_ - queries : 0;
    return rows_ = std::clamp<int64_t>(queries - first, 0, kQueries);
  }

  // Computes each tile that is not wholly outside the band, and calls
  // `body(first_key, tile)`.
  void ForEachTile(auto body) const {
    const int64_t end =
        std::min(keys_, first_ + rows_ + shift_ + options_.band.after);
    for (int64_t key =
             std::max<int64_t>(0, first_ + shift_ - options_.band.before);
         rows_ > 0 && key < end; key += kKeys) {
      const CardlessMatrix tile =
          MatrixIn(scores_, rows_, std::min(kKeys, end - key), kKeys);
      run_.Multiply(tile, OfQueries(in_.query),
                    Transposed(OfKeys(in_.key, key, tile.columns)),
                    /*accumulate=*/false);
      for (int64_t i = 0; i < rows_; ++i) ScaleAndMask(i, key, tile.columns);
      body(key, tile);
    }
  }

  Real* row(int64_t i) const { return scores_ + i * kKeys; }

  // The rows of a tensor that belong to these queries, or to some of their
  // keys.
  CardlessMatrix OfQueries(Layout tensor) const {
    return RowsOf(OfHead(tensor, head_), first_, rows_);
  }
  CardlessMatrix OfKeys(Layout tensor, int64_t first, int64_t count) const {
    return RowsOf(OfHead(tensor, head_ / (in_.query.size(1) / tensor.size(1))),
                  first, count);
  }
  CardlessMatrix OfHead(Layout tensor, int64_t head) const {
    return MatrixAt(tensor,
                    batch_ * tensor.stride(0) + head * tensor.stride(1));
  }

  // The greatest of `floor` and a row's scores.
  Real Greatest(int64_t i, int64_t count, Real floor) const {
    Vector maxima = floor;
    for (int64_t j = 0; j < count; j += kLanes)
      maxima = Max(Load(row(i) + j), maxima);
    for (int lane = 0; lane < kLanes; ++lane)
      floor = std::max<Real>(floor, maxima.value()[lane]);
    return floor;
  }

  // Replaces each score of a row by exp(score - base), and gives their sum.
  Real Exponentiate(int64_t i, int64_t count, Real base) const {
    // What is too small to count would be denormal, which is slow to multiply.
    constexpr Real kNegligible = -64;
    Vector totals = 0;
    for (int64_t j = 0; j < count; j += kLanes) {
      const Vector exponent = Load(row(i) + j) - base;
      const Vector weights =
          Select(exponent < kNegligible, 0, ExpOfNonPositive(exponent));
      Simd::Store(row(i) + j, weights.value());
      totals = totals + weights;
    }
    Real total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += totals.value()[lane];
    return total;
  }

  // Applies the dropout of row i to `values`. It is a hash of the seed and the
  // position, so that the backward pass can repeat it.
  void Drop(int64_t i, int64_t key, int64_t count, Real* values) const {
    if (!in_.seed) return;
    const int64_t query =
        (batch_ * in_.query.size(1) + head_) * in_.query.size(2) + first_ + i;
    const uint64_t seed = *View<const uint64_t>(in_.seed.abi()).data();
    const uint32_t stream = Mix(Mix(static_cast<uint32_t>(seed + query)) +
                                static_cast<uint32_t>(seed >> 32));
    const auto least = static_cast<uint32_t>(options_.dropout * UINT32_MAX);
    const auto gain = static_cast<Real>(
        options_.dropout < 1 ? 1 / (1 - options_.dropout) : 0);
    for (int64_t j = 0; j < count; ++j) {
      values[j] *=
          Mix(Mix(static_cast<uint32_t>(key + j)) ^ stream) < least ? 0 : gain;
    }
  }

 private:
  using Vector = Lanes<Simd, Real>;
  static constexpr int64_t kLanes = Simd::kLanes<Real>;

  static Vector Load(const Real* from) {
    return Vector::Wrap(Simd::Load<Real>(from));
  }

  // MurmurHash3's finaliser.
  static uint32_t Mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return x ^ x >> 16;
  }

  int64_t Length(int which, Layout tensor) const {
    return in_.lengths
               ? View<const int64_t>(in_.lengths.abi()).row(which)[batch_]
               : tensor.size(2);
  }

  // It also pads the row to whole vectors.
  void ScaleAndMask(int64_t i, int64_t key, int64_t count) const {
    Real* scores = row(i);
    if (options_.half_scores) {
      for (int64_t j = 0; j < count; ++j)
        scores[j] = CastElement<Half>(scores[j]);
    }
    const auto scale = static_cast<Real>(options_.scale);
    for (int64_t j = 0; j < count; ++j) scores[j] *= scale;
    if (in_.bias) {
      ForEachInRow(
          ColumnsOf(OfQueries(in_.bias), key, count), i,
          [&](int64_t j, auto bias) { scores[j] += CastElement<Real>(bias); });
    }
    if (in_.dropped) {
      CardlessMatrix dropped = ColumnsOf(OfQueries(in_.dropped), key, count);
      dropped.dtype = kCardlessU8;
      ForEachInRow<1 << kCardlessU8>(dropped, i, [&](int64_t j, uint8_t hides) {
        scores[j] = hides != 0 ? -kInfinity : scores[j];
      });
    }
    const int64_t diagonal = first_ + i + shift_ - key;
    std::fill_n(scores,
                std::clamp<int64_t>(diagonal - options_.band.before, 0, count),
                -kInfinity);
    std::fill(scores + std::clamp<int64_t>(diagonal + options_.band.after + 1,
                                           0, count),
              scores + (count + kLanes - 1) / kLanes * kLanes, -kInfinity);
  }

  Run run_;
  AttentionOptions options_;
  AttentionInputs<Layout> in_;
  Real* scores_;
  int64_t batch_ = 0;
  int64_t head_ = 0;
  int64_t first_ = 0;
  int64_t rows_ = 0;
  int64_t keys_ = 0;
  int64_t shift_ = 0;
};

// Writes `factor` times a row of sums to a row of a tensor.
template <typename Real>
void StoreRow(const CardlessMatrix& to, int64_t row, const Real* sums,
              Real factor) {
  ForEachInRow(to, row, [&]<typename T>(int64_t i, T& element) {
    element = CastElement<T>(sums[i] * factor);
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATTENTION_SCORES_H_
