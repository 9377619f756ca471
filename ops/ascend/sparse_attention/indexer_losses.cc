// Trains the lightning indexer. The loss is the KL divergence of the softmax of
// its scores from the attention's probabilities, averaged over the heads.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "ops/ascend/attention/joined.h"
#include "ops/ascend/sparse_attention/indexer.h"
#include "ops/ascend/sparse_attention/targets.h"

namespace cardless {
namespace {

constexpr char kLossOperands[] =
    "(Tensor query, Tensor key, Tensor query_index, Tensor key_index, Tensor "
    "weights, ";
constexpr char kLossRopes[] =
    "float scale_value, *, Tensor? query_rope=None, Tensor? key_rope=None, ";
constexpr char kLossOptions[] =
    "SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_klen=None, str? "
    "layout='BSND', int? sparse_mode=3, int? pre_tokens=9223372036854775807, "
    "int? next_tokens=9223372036854775807";

struct IndexerTrainingArguments : SparseMaskArguments {
  CARDLESS_ARGUMENT(Tensor, query_index);
  CARDLESS_ARGUMENT(Tensor, key_index);
  CARDLESS_ARGUMENT(Tensor, weights);
  CARDLESS_ARGUMENT(Value, actual_seq_qlen);
  CARDLESS_ARGUMENT(Value, actual_seq_klen);
  CARDLESS_ARGUMENT(std::optional<Text>, layout);

  TokenBatch Batch(Call call) const {
    const TokenBatch::Form form = TokenBatch::FormOf(call, "layout", layout);
    return {call,
            *this,
            {query_index, form, "actual_seq_qlen", actual_seq_qlen},
            {key_index, form, "actual_seq_klen", actual_seq_klen}};
  }

  IndexerOperands Operands(Call call, const TokenBatch& batch) const {
    return {call,        batch,     "query_index", query_index,
            "key_index", key_index, weights};
  }
};

class IndexStatistics {
 public:
  struct Tensors {
    Layout query, key, weights, maxima, totals;
  };

  IndexStatistics(Run run, const ChosenKeys& chosen, bool, const Tensors& t)
      : chosen_(chosen),
        t_(t),
        scores_(run, chosen, t.query, t.key, t.weights) {}

  void Compute(int64_t token) const {
    scores_.Compute(token);
    const float greatest = GreatestScore(scores_.scores(), chosen_.count());
    *TokenRow<float>(t_.maxima, token) = greatest;
    *TokenRow<float>(t_.totals, token) =
        ExponentiateScores(scores_.scores(), chosen_.count(), greatest);
  }

 private:
  const ChosenKeys& chosen_;
  Tensors t_;
  IndexScores scores_;
};

struct DenseIndexerSoftmaxLse {
  static constexpr auto kOp = "npu::npu_dense_lightning_indexer_softmax_lse";
  static constexpr char kStart[] =
      "(Tensor query_index, Tensor key_index, Tensor weights, *, ";
  static constexpr char kEnd[] = ") -> (Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kStart, kLossOptions, kEnd>;
  static constexpr auto kSizes =
      "[*query_index.shape[:-3], 1, query_index.size(-3)]";

  static std::array<Tensor, 2> Plan(Call call,
                                    const IndexerTrainingArguments& in) {
    const TokenBatch batch = in.Batch(call);
    const IndexerOperands x = in.Operands(call, batch);
    const Tensor maxima =
        call.Result(0, kCardlessF32, batch.StatisticSizes({}));
    const Tensor totals = call.Result(1, kCardlessF32, maxima.sizes());
    LaunchTokens<IndexStatistics>(
        call, {batch, x.key, x.products()}, false, Reads(x.query), Reads(x.key),
        Reads(x.weights), Writes(call.Flatten(maxima)),
        Writes(call.Flatten(totals)));
    return {maxima, totals};
  }
};

// Without `index_maxima` and `index_totals`, the kernel finds them itself.
struct LossTensors {
  Layout query, key, query_rope, key_rope, maxima, totals, index_query,
      index_key, weights, index_maxima, index_totals, of_query, of_key,
      of_weights, losses;
};

template <typename Target>
class IndexerLoss {
 public:
  using Tensors = LossTensors;

  IndexerLoss(Run run, const ChosenKeys& chosen, float scale, const Tensors& t)
      : chosen_(chosen),
        t_(t),
        scores_(run, chosen, t.index_query, t.index_key, t.weights),
        target_(
            run, chosen, scale,
            {t.query, t.key, t.query_rope, t.key_rope, t.maxima, t.totals}) {}

  void Compute(int64_t token) {
    *TokenRow<float>(t_.losses, token) = 0;
    const int64_t keys = chosen_.count();
    if (keys == 0) return;
    scores_.Compute(token);
    float* const predicted = scores_.scores();
    const float total = ExponentiateScores(
        predicted, keys,
        t_.index_maxima ? *TokenRow<float>(t_.index_maxima, token)
                        : GreatestScore(predicted, keys));
    ScaleRow(predicted, keys,
             1 / (t_.index_totals ? *TokenRow<float>(t_.index_totals, token)
                                  : total));
    const float* const sums = target_.Of(token);
    double loss = 0;
    for (int64_t j = 0; j < keys; ++j) {
      // The card clips both probabilities before it takes their logarithms.
      constexpr float kLeast = 1e-8F;
      const float target = sums[j] / static_cast<float>(t_.query.size(1));
      loss += target * __builtin_logf(std::max(target, kLeast) /
                                      std::max(predicted[j], kLeast));
      predicted[j] -= target;
    }
    *TokenRow<float>(t_.losses, token) = static_cast<float>(loss);
    scores_.Differentiate(token, t_.of_query, t_.of_key, t_.of_weights);
  }

 private:
  const ChosenKeys& chosen_;
  Tensors t_;
  IndexScores scores_;
  Target target_;
};

struct IndexerLossArguments : IndexerTrainingArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, softmax_max);
  CARDLESS_ARGUMENT(Tensor, softmax_sum);
  CARDLESS_ARGUMENT(double, scale_value);
  CARDLESS_ARGUMENT(Tensor, query_rope);
  CARDLESS_ARGUMENT(Tensor, key_rope);
};

// Returns the gradients of the indexer's three operands, and the loss.
template <typename Target>
std::array<Tensor, 4> GradientsAndLoss(Call call,
                                       const IndexerLossArguments& in,
                                       const TokenBatch& batch, Tensor indices,
                                       Tensor index_maxima,
                                       Tensor index_totals) {
  const IndexerOperands index = in.Operands(call, batch);
  AcceptRank(call, "query", in.query, in.query_index.rank());
  AcceptNonEmpty(call, "query", in.query);
  AcceptRank(call, "key", in.key, in.key_index.rank());
  AcceptNonEmpty(call, "key", in.key);
  const int64_t key_heads = indices ? 1 : in.key.size(-2);
  AcceptMultiple(call, "query", in.query, -2, key_heads);
  const LatentOperands x(call, batch, in.query, in.key, in.query_rope,
                         in.key_rope, key_heads);
  const std::array sums = {GradientSums(call, index.query),
                           GradientSums(call, index.key),
                           GradientSums(call, index.weights)};
  const Tensor losses = call.Temporary(kCardlessF32, {batch.count()});
  LaunchTokens<IndexerLoss<Target>>(
      call,
      {batch, x.key, x.heads * x.features + 4 * index.products(), indices, 1,
       true},
      static_cast<float>(in.scale_value), Reads(x.query), Reads(x.key),
      Reads(x.query_rope), Reads(x.key_rope),
      Reads(batch.OfStatistics("softmax_max", in.softmax_max,
                               {x.heads / key_heads}, key_heads)),
      Reads(batch.OfStatistics("softmax_sum", in.softmax_sum,
                               {x.heads / key_heads}, key_heads)),
      Reads(index.query), Reads(index.key), Reads(index.weights),
      Reads(index_maxima), Reads(index_totals), Updates(sums[0]),
      Updates(sums[1]), Updates(sums[2]), Writes(losses));
  return {AsGradientOf(call, sums[0], in.query_index),
          AsGradientOf(call, sums[1], in.key_index),
          AsGradientOf(call, sums[2], in.weights),
          Invoke(call, "aten::sum.dim_IntList", losses, Shape{0}, true)};
}

struct SparseIndexerLoss {
  static constexpr auto kOp = "npu::npu_sparse_lightning_indexer_grad_kl_loss";
  static constexpr char kSaved[] =
      "Tensor sparse_indices, Tensor softmax_max, Tensor softmax_sum, ";
  static constexpr char kEnd[] =
      ", Tensor? sinks=None) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kLossOperands, kSaved, kLossRopes, kLossOptions, kEnd>;
  static constexpr auto kSizes = "query_index, key_index, weights, [1]";

  struct Arguments : IndexerLossArguments {
    CARDLESS_ARGUMENT(Tensor, sparse_indices);
    CARDLESS_ARGUMENT(Tensor, sinks);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    NotImplementedIf(call, static_cast<bool>(in.sinks), "`sinks`");
    const TokenBatch batch = in.Batch(call);
    return GradientsAndLoss<SparseTarget>(
        call, in, batch, batch.OfIndices(in.sparse_indices), {}, {});
  }
};

struct DenseIndexerLoss {
  static constexpr auto kOp = "npu::npu_dense_lightning_indexer_grad_kl_loss";
  static constexpr char kSaved[] =
      "Tensor softmax_max, Tensor softmax_sum, Tensor softmax_max_index, "
      "Tensor softmax_sum_index, ";
  static constexpr char kEnd[] = ") -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kLossOperands, kSaved, kLossRopes, kLossOptions, kEnd>;
  static constexpr auto kSizes = SparseIndexerLoss::kSizes;

  struct Arguments : IndexerLossArguments {
    CARDLESS_ARGUMENT(Tensor, softmax_max_index);
    CARDLESS_ARGUMENT(Tensor, softmax_sum_index);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    const TokenBatch batch = in.Batch(call);
    return GradientsAndLoss<DenseTarget>(
        call, in, batch, {},
        batch.OfStatistics("softmax_max_index", in.softmax_max_index, {}),
        batch.OfStatistics("softmax_sum_index", in.softmax_sum_index, {}));
  }
};

}  // namespace

CARDLESS_EXPORT(DenseIndexerSoftmaxLse, SparseIndexerLoss, DenseIndexerLoss);

}  // namespace cardless
