// The scores of DeepSeek's lightning indexer. A key's score is the sum over the
// token's heads of weight * relu(query . key).

#ifndef CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_INDEXER_H_
#define CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_INDEXER_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/ascend/sparse_attention/chosen_keys.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The operands of the indexer as kernels see them. The weights are in fp32.
struct IndexerOperands {
  IndexerOperands(Call call, const TokenBatch& batch, const char* query_name,
                  Tensor given_query, const char* key_name, Tensor given_key,
                  Tensor given_weights, DtypeSet dtypes = kSparseDtypes) {
    AcceptDtypes(call, query_name, given_query, dtypes);
    AcceptDtypeOf(call, key_name, given_key, query_name, given_query);
    AcceptDtypes(call, "weights", given_weights, kSparseDtypes);
    AcceptRank(call, query_name, given_query, batch.tokens().size() + 2);
    AcceptNonEmpty(call, query_name, given_query);
    const Shape head = given_query.sizes().From(batch.tokens().size());
    query = batch.OfTokens(query_name, given_query, head);
    key = batch.OfKeys(key_name, given_key, head[1]);
    weights = call.Cast(batch.OfTokens("weights", given_weights, {head[0]}),
                        kCardlessF32);
  }

  int64_t products() const { return query.size(1) * query.size(2); }

  Tensor query;
  Tensor key;
  Tensor weights;
};

class IndexScores {
 public:
  IndexScores(Run run, const ChosenKeys& chosen, Layout query, Layout key,
              Layout weights)
      : chosen_(chosen),
        weights_(weights),
        part_(run, chosen, query, key),
        products_(ScoreRows(run, query.size(1), ChosenKeys::kTile)),
        scores_(RowStart<float>(ScoreRows(run, 1, chosen.most()), 0)) {}

  // One score for each chosen key, in a row from ScoreRows().
  float* scores() const { return scores_; }

  void Compute(int64_t token) const {
    Compute(token, [&](const CardlessMatrix& tile, int64_t first) {
      part_.Score(tile, token, first, /*accumulate=*/false);
    });
  }

  // Here `multiply(tile, first)` fills a tile with the heads' products.
  void Compute(int64_t token, auto multiply) const {
    const auto* const weights = TokenRow<const float>(weights_, token);
    chosen_.ForEachTile([&](int64_t first, int64_t count) {
      multiply(ColumnsOf(products_, 0, count), first);
      float* const to = scores_ + first;
      std::fill_n(to, count, 0);
      for (int64_t head = 0; head < products_.rows; ++head) {
        ForEachVector<kLanesFor<float>>(
            count, [to, weight = weights[head],
                    row = RowStart<const float>(products_, head)](
                       int64_t j, auto... lanes) {
              const Register<float> x = LoadLanes(row + j, lanes...);
              StoreLanes(to + j,
                         LoadLanes(to + j, lanes...) + weight * (x < 0 ? 0 : x),
                         lanes...);
            });
      }
    });
  }

  // Takes scores() as the gradient of the scores, and adds to the gradients of
  // the operands.
  void Differentiate(int64_t token, Layout of_query, Layout of_key,
                     Layout of_weights) {
    const auto* const weights = TokenRow<const float>(weights_, token);
    chosen_.ForEachTile([&](int64_t first, int64_t count) {
      const CardlessMatrix tile = ColumnsOf(products_, 0, count);
      part_.Score(tile, token, first, /*accumulate=*/false);
      for (int64_t head = 0; head < tile.rows; ++head) {
        auto* const row = RowStart<float>(tile, head);
        Register<float> sums = {};
        ForEachVector<kLanesFor<float>>(count, [&](int64_t j, auto... lanes) {
          const Register<float> x = LoadLanes(row + j, lanes...);
          const Register<float> gradient =
              x <= 0 ? 0 : LoadLanes(scores_ + first + j, lanes...);
          sums += gradient * x;
          StoreLanes(row + j, gradient * weights[head], lanes...);
        });
        TokenRow<float>(of_weights, token)[head] +=
            FoldLanes(sums, [](auto a, auto b) { return a + b; });
      }
      part_.Differentiate(tile, token, first, of_query, of_key);
    });
  }

 private:
  const ChosenKeys& chosen_;
  Layout weights_;
  FeaturePart part_;
  CardlessMatrix products_;
  float* scores_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_INDEXER_H_
