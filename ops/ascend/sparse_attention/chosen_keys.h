// The kernels' side of sparse attention. The keys that a query token has chosen
// are gathered a tile at a time, so that all its heads meet them in one GEMM.

#ifndef CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_CHOSEN_KEYS_H_
#define CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_CHOSEN_KEYS_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/plugin/pointwise.h"
#include "ops/ascend/quantization/codec.h"
#include "ops/ascend/sparse_attention/token_batch.h"
#include "ops/lib/attention/scores.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr float kNoScore = -std::numeric_limits<float>::infinity();

template <typename T>
T* TokenRow(Layout tensor, int64_t token) {
  return View<T>(tensor.abi()).Slice(token, 1);
}
inline CardlessMatrix TokenMatrix(Layout tensor, int64_t token) {
  return MatrixAt(tensor, token * tensor.stride(0));
}

// Returns room for rows that the two functions below can pad to whole vectors.
inline CardlessMatrix ScoreRows(Run run, int64_t rows, int64_t columns) {
  const int64_t pitch = (columns / kLanesFor<float> + 1) * kLanesFor<float>;
  return MatrixIn(run.Scratch<float>(SaturatedProduct(rows, pitch)), rows,
                  columns, pitch);
}

inline float GreatestScore(const float* scores, int64_t count) {
  const auto greater = [](auto a, auto b) { return a > b ? a : b; };
  Register<float> greatest = Simd::Constant(kNoScore);
  int64_t i = 0;
  for (; i + kLanesFor<float> <= count; i += kLanesFor<float>)
    greatest = greater(LoadLanes(scores + i), greatest);
  float result = FoldLanes(greatest, greater);
  for (; i < count; ++i) result = greater(scores[i], result);
  return result;
}

// Replaces each score by exp(score - base), and returns their sum. As in the
// attention engine, weights that could lead to denormals become zero.
inline float ExponentiateScores(float* scores, int64_t count, float base) {
  using Vector = Scores<float>::Vector;
  std::fill_n(scores + count, -count & (kLanesFor<float> - 1), kNoScore);
  Vector totals = 0;
  for (int64_t i = 0; i < count; i += kLanesFor<float>) {
    const Vector exponent = Scores<float>::Load(scores + i) - base;
    const Vector weights = Select(exponent < -64, 0, Exp(exponent));
    StoreLanes(scores + i, weights.value());
    totals = totals + weights;
  }
  return FoldLanes(totals.value(), [](auto a, auto b) { return a + b; });
}

inline void ScaleRow(float* row, int64_t count, float factor) {
  for (int64_t i = 0; i < count; ++i) row[i] *= factor;
}

// Returns the type that a quantized query or key holds.
inline ElementType AcceptSparseElement(Call call, const Coded& operand) {
  const ElementType element = operand.AcceptElement(call);
  call.Check(element == elements::kInt8 || element == elements::kE4M3 ||
                 element == elements::kHiFloat8,
             "`", operand.name, "` holds ", element.name,
             ", but only int8, float8_e4m3fn and hifloat8 are accepted");
  return element;
}

// What decides the keys of each token, besides the tensors.
struct KeyChoice {
  int64_t page_count;
  int64_t page_size;
  // The number of keys that one of `sparse_indices` stands for.
  int64_t block_size;
  // The greatest number of keys that a token can have.
  int64_t most;
};

// The keys of one token at a time. Without indices, those are all it can see.
class ChosenKeys {
 public:
  static constexpr int64_t kTile = 256;

  ChosenKeys(Run run, const KeyChoice& choice, Layout reaches, Layout pages,
             Layout indices)
      : run_(run),
        choice_(choice),
        reaches_(reaches.abi()),
        pages_(pages.abi()),
        indices_(indices),
        places_(run.Scratch<Place>(choice.most)) {}

  int64_t most() const { return choice_.most; }
  int64_t count() const { return count_; }
  View<const Reach> reaches() const { return reaches_; }
  // Returns the position in `sparse_indices` that chose a key.
  int64_t column(int64_t key) const { return places_[key].column; }

  // A list of indices ends at the first -1. As on the card, an index beyond the
  // visible keys is skipped.
  void Choose(int64_t token) {
    const Reach& reach = reaches_.data()[token];
    count_ = 0;
    if (!indices_) return Append(reach, 0, reach.count, 0);
    const auto* const blocks = TokenRow<const int32_t>(indices_, token);
    for (int64_t i = 0;
         reach.count > 0 && i < indices_.size(1) && blocks[i] != -1; ++i) {
      if (blocks[i] < 0)
        return run_.Fail(kCardlessIndexError, "`sparse_indices` holds ",
                         blocks[i], ", but only -1 can end a list");
      const int64_t first = blocks[i] * choice_.block_size;
      Append(reach, first, std::min(first + choice_.block_size, reach.count),
             i);
    }
  }

  // Calls `body(first, count)` for each tile of the chosen keys.
  void ForEachTile(auto body) const {
    for (int64_t first = 0; first < count_; first += kTile)
      body(first, std::min(kTile, count_ - first));
  }

  // Returns the address of a chosen key's row in a tensor from OfKeys().
  char* RowOf(Layout keys, int64_t key) const {
    const Place& place = places_[key];
    return View<char>(keys.abi()).data() +
           (place.page * keys.stride(0) + place.row * keys.stride(1)) *
               SizeOf(keys.dtype());
  }

  // Returns room for a tile of the rows of `keys`, which may be absent.
  CardlessMatrix TileFor(Layout keys) const {
    if (!keys) return {};
    const int64_t width = keys.size(2);
    return {run_.Scratch<char>(kTile * width * SizeOf(keys.dtype())),
            keys.dtype(),
            kTile,
            width,
            width,
            1};
  }

  CardlessMatrix Gather(const CardlessMatrix& tile, Layout keys, int64_t first,
                        int64_t count) const {
    const int64_t bytes = tile.columns * SizeOf(tile.dtype);
    for (int64_t i = 0; i < count; ++i)
      __builtin_memcpy(static_cast<char*>(tile.data) + i * bytes,
                       RowOf(keys, first + i), bytes);
    return RowsOf(tile, 0, count);
  }

  // Adds `rows` to those of the fp32 `sums` that the keys from `first` on have.
  void Scatter(Layout sums, int64_t first, const CardlessMatrix& rows) const {
    for (int64_t i = 0; i < rows.rows; ++i) {
      auto* const to = reinterpret_cast<float*>(RowOf(sums, first + i));
      const auto* const from = RowStart<const float>(rows, i);
      for (int64_t j = 0; j < rows.columns; ++j) to[j] += from[j];
    }
  }

 private:
  struct Place {
    int64_t page;
    int64_t row;
    int64_t column;
  };

  void Append(const Reach& reach, int64_t key, int64_t end, int64_t column) {
    const int64_t size = choice_.page_size;
    while (key < end) {
      const int64_t at = pages_ ? key : reach.first + key;
      const int64_t page =
          pages_ ? pages_.row(reach.sample)[at / size] : at / size;
      if (page < 0 || page >= choice_.page_count)
        return run_.Fail(kCardlessIndexError, "`block_table` holds ", page,
                         ", but the cache has ", choice_.page_count, " blocks");
      for (int64_t row = at % size; row < size && key < end; ++row, ++key)
        places_[count_++] = {page, row, column};
    }
  }

  Run run_;
  KeyChoice choice_;
  View<const Reach> reaches_;
  View<const int32_t> pages_;
  Layout indices_;
  Place* places_;
  int64_t count_ = 0;
};

// The tokens to work on, and how they choose their keys.
struct TokenWork {
  const TokenBatch& batch;
  // A view from OfKeys().
  Tensor keys;
  // The multiply-adds for one token and one key.
  int64_t products;
  Tensor indices;
  int64_t block_size = 1;
  // A kernel that sums into the keys' gradients has to take the tokens of a
  // sample in order on one thread.
  bool is_ordered = false;
};

// Queues a kernel that makes a `Worker(run, chosen, options, tensors)` on each
// thread, and calls its Compute(token) once `chosen` has that token's keys.
// Worker::Tensors has one Layout for each of `uses`.
template <typename Worker>
void LaunchTokens(Call call, const TokenWork& work, auto options,
                  auto... uses) {
  const KeyChoice choice = {
      work.keys.size(0), work.keys.size(1), work.block_size,
      work.indices
          ? SaturatedProduct(work.indices.size(1),
                             std::min(work.block_size, work.batch.most_keys()))
          : work.batch.most_keys()};
  const int64_t cost = SaturatedProduct(choice.most, work.products);
  const int64_t groups = work.is_ordered ? work.batch.samples() : 0;
  const auto kernel = [=](Run run, View<const Reach> reaches,
                          View<const char> pages, View<const char> indices,
                          auto... views) {
    const typename Worker::Tensors tensors = {Layout(views)...};
    const int64_t tokens = reaches.size(0);
    const auto on_range = [&](int64_t begin, int64_t end) {
      ChosenKeys chosen(run, choice, reaches, pages, indices);
      Worker worker(run, chosen, options, tensors);
      for (int64_t token = groups ? 0 : begin; token < (groups ? tokens : end);
           ++token) {
        const int64_t sample = reaches.data()[token].sample;
        if (groups && (sample < begin || sample >= end)) continue;
        chosen.Choose(token);
        worker.Compute(token);
      }
    };
    run.ForRanges(groups ? groups : tokens, cost, on_range);
  };
  LaunchGemms(
      call,
      2 * static_cast<double>(cost) * static_cast<double>(work.batch.count()),
      kernel, Reads(work.batch.reaches()), Reads(work.batch.pages()),
      Reads(work.indices), uses...);
}

// Returns fp32 zeros in which the gradient of `like`, if present, is summed.
inline Tensor GradientSums(Call call, Tensor like) {
  if (!like) return like;
  return Fill<1 << kCardlessF32>(call,
                                 call.Temporary(kCardlessF32, like.sizes()), 0);
}

// Returns such sums as the gradient of `argument`.
inline Tensor AsGradientOf(Call call, Tensor sums, Layout argument) {
  return call.Reshape(call.Cast(sums, argument.dtype()), argument.sizes());
}

// One part of the features, plain or rotary, of the queries and of the keys.
class FeaturePart {
 public:
  FeaturePart(Run run, const ChosenKeys& chosen, Layout query, Layout keys)
      : run_(run),
        chosen_(chosen),
        query_(query),
        keys_(keys),
        tile_(chosen.TileFor(keys)) {}

  // Computes the products of the token's heads with the keys from `first` on,
  // or adds them to `scores`. An absent part does nothing.
  void Score(const CardlessMatrix& scores, int64_t token, int64_t first,
             bool accumulate) const {
    if (!keys_) return;
    Gemms<float>(run_).DotRows(
        scores, TokenMatrix(query_, token),
        chosen_.Gather(tile_, keys_, first, scores.columns), accumulate);
  }

  // Takes the gradient of the last Score(), and adds to those of its operands.
  void Differentiate(const CardlessMatrix& of_scores, int64_t token,
                     int64_t first, Layout of_query, Layout of_keys) {
    if (!keys_) return;
    Gemms<float>(run_).Multiply(TokenMatrix(of_query, token), of_scores,
                                RowsOf(tile_, 0, of_scores.columns),
                                /*accumulate=*/true);
    AddToKeys(of_scores, token, first, of_keys);
  }

  // Adds to each key's row of `sums` the token's heads, weighted by `weights`.
  void AddToKeys(const CardlessMatrix& weights, int64_t token, int64_t first,
                 Layout sums) {
    if (rows_ == nullptr)
      rows_ = run_.Scratch<float>(ChosenKeys::kTile * tile_.columns);
    const CardlessMatrix rows =
        MatrixIn(rows_, weights.columns, tile_.columns, tile_.columns);
    Gemms<float>(run_).Multiply(rows, Transposed(weights),
                                TokenMatrix(query_, token),
                                /*accumulate=*/false);
    chosen_.Scatter(sums, first, rows);
  }

 private:
  Run run_;
  const ChosenKeys& chosen_;
  Layout query_;
  Layout keys_;
  CardlessMatrix tile_;
  float* rows_ = nullptr;
};

// Turns a tile of one token's products into the probabilities of the forward
// pass, from the statistics that it saved.
inline void RestoreProbabilities(const CardlessMatrix& products, float scale,
                                 const float* maxima, const float* totals) {
  for (int64_t head = 0; head < products.rows; ++head) {
    auto* const row = RowStart<float>(products, head);
    ScaleRow(row, products.columns, scale);
    ExponentiateScores(row, products.columns, maxima[head]);
    ScaleRow(row, products.columns, 1 / totals[head]);
  }
}

// The queries and the keys of attention, as kernels see them. If the keys have
// several heads, those are merged with the features.
struct LatentOperands {
  LatentOperands(Call call, const TokenBatch& batch, Tensor given_query,
                 Tensor given_key, Tensor given_query_rope,
                 Tensor given_key_rope, int64_t key_heads = 1)
      : heads(given_query.size(-2)), features(given_query.size(-1)) {
    AcceptDtypes(call, "query", given_query, kSparseDtypes);
    AcceptDtypeOf(call, "key", given_key, "query", given_query);
    query = batch.OfTokens("query", given_query, {heads, features});
    key = batch.OfKeys("key", given_key, features, key_heads);
    call.Check(!given_query_rope == !given_key_rope,
               "`query_rope` and `key_rope` have to be given together");
    if (!given_query_rope) return;
    AcceptDtypeOf(call, "query_rope", given_query_rope, "query", query);
    AcceptDtypeOf(call, "key_rope", given_key_rope, "query", query);
    AcceptRank(call, "query_rope", given_query_rope, given_query.rank());
    const int64_t rotary = given_query_rope.size(-1);
    AcceptHeadExtent(call, "the last size of query_rope", rotary);
    query_rope =
        batch.OfTokens("query_rope", given_query_rope, {heads, rotary});
    key_rope = batch.OfKeys("key_rope", given_key_rope, rotary, key_heads);
  }

  int64_t heads;
  int64_t features;
  Tensor query;
  Tensor key;
  Tensor query_rope;
  Tensor key_rope;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_CHOSEN_KEYS_H_
