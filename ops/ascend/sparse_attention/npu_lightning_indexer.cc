// The lightning indexers, which list for each query token the keys that have
// the greatest scores.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/sparse_attention/indexer.h"
#include "ops/lib/sorting/keys.h"

namespace cardless {
namespace {

class BestKeys {
 public:
  // `key_scales` is present if the keys are quantized. A query of float8 has
  // already been decoded.
  struct Tensors {
    Layout query, key, weights, key_scales, indices, values;
  };

  BestKeys(Run run, const ChosenKeys& chosen, const ElementType& element,
           const Tensors& tensors)
      : run_(run),
        chosen_(chosen),
        element_(element),
        t_(tensors),
        scores_(run, chosen, t_.query, t_.key, t_.weights),
        ranks_(run.Scratch<int64_t>(chosen.most())) {
    if (!t_.key_scales) return;
    if (element.is_small_float()) {
      decoder_.emplace(element);
      keys_ = ScoreRows(run, ChosenKeys::kTile, t_.key.size(2));
    } else {
      keys_ = chosen.TileFor(t_.key);
      sums_ = run.Scratch<int32_t>(t_.query.size(1) * ChosenKeys::kTile);
    }
  }

  void Compute(int64_t token) {
    if (t_.key_scales) {
      ScoreQuantized(token);
    } else {
      scores_.Compute(token);
    }
    const float* const scores = scores_.scores();
    const int64_t count = chosen_.count();
    const int64_t wanted = t_.indices.size(1);
    const int64_t found = std::min(count, wanted);
    // The index is in the low half, so the earlier of two equal keys is first.
    for (int64_t i = 0; i < count; ++i)
      ranks_[i] = i - KeyOf(scores[i]) * (int64_t{1} << 32);
    std::nth_element(ranks_, ranks_ + found, ranks_ + count);
    std::sort(ranks_, ranks_ + found);
    auto* const indices = TokenRow<int32_t>(t_.indices, token);
    for (int64_t i = 0; i < wanted; ++i)
      indices[i] = i < found ? static_cast<int32_t>(ranks_[i]) : -1;
    for (int64_t i = 0; t_.values && i < wanted; ++i)
      TokenRow<float>(t_.values, token)[i] =
          i < found ? scores[indices[i]] : kNoScore;
  }

 private:
  void MultiplyQuantized(const CardlessMatrix& tile, int64_t token,
                         int64_t first) const {
    const int64_t count = tile.columns;
    const CardlessMatrix query = TokenMatrix(t_.query, token);
    if (decoder_) {
      for (int64_t i = 0; i < count; ++i)
        decoder_->Decode(
            RowStart<float>(keys_, i),
            reinterpret_cast<const uint8_t*>(chosen_.RowOf(t_.key, first + i)),
            0, keys_.columns);
      return run_.Multiply(tile, query, Transposed(RowsOf(keys_, 0, count)),
                           /*accumulate=*/false);
    }
    run_.Multiply(MatrixIn(sums_, tile.rows, count, count), query,
                  Transposed(chosen_.Gather(keys_, t_.key, first, count)),
                  /*accumulate=*/false);
    for (int64_t head = 0; head < tile.rows; ++head)
      std::copy_n(sums_ + head * count, count, RowStart<float>(tile, head));
  }

  // The card rounds each product to fp16, which can decide between close keys.
  // Products of HiFloat8 do not fit in that.
  void ScoreQuantized(int64_t token) const {
    scores_.Compute(token, [&](const CardlessMatrix& tile, int64_t first) {
      MultiplyQuantized(tile, token, first);
      if (element_ == elements::kHiFloat8) return;
      Half rounded[ChosenKeys::kTile];
      for (int64_t head = 0; head < tile.rows; ++head) {
        auto* const row = RowStart<float>(tile, head);
        ScaleRow(row, tile.columns, 1.0F / 1024);
        ConvertElements(rounded, row, tile.columns);
        ConvertElements(row, rounded, tile.columns);
      }
    });
    VisitDtype<kSparseDtypes>(t_.key_scales.dtype(), [&]<typename T>() {
      for (int64_t i = 0; i < chosen_.count(); ++i)
        scores_.scores()[i] *= CastElement<float>(
            *reinterpret_cast<const T*>(chosen_.RowOf(t_.key_scales, i)));
    });
  }

  Run run_;
  const ChosenKeys& chosen_;
  ElementType element_;
  Tensors t_;
  IndexScores scores_;
  int64_t* ranks_;
  CardlessMatrix keys_ = {};
  int32_t* sums_ = nullptr;
  std::optional<Decoder> decoder_;
};

struct IndexerArguments : SparseMaskArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, weights);
  CARDLESS_ARGUMENT(Tensor, actual_seq_lengths_query);
  CARDLESS_ARGUMENT(Tensor, actual_seq_lengths_key);

  TokenBatch Batch(Call call, TokenBatch::Form queries, TokenBatch::Form keys,
                   Tensor block_table = {}) const {
    return {
        call,
        *this,
        {query, queries, "actual_seq_lengths_query", actual_seq_lengths_query},
        {key, keys, "actual_seq_lengths_key", actual_seq_lengths_key},
        block_table};
  }
};

struct BestKeysArguments : IndexerArguments {
  CARDLESS_ARGUMENT(Tensor, block_table);
  CARDLESS_ARGUMENT(Text, layout_query);
  CARDLESS_ARGUMENT(Text, layout_key);
  CARDLESS_ARGUMENT(int64_t, sparse_count);

  TokenBatch PagedBatch(Call call) const {
    AcceptRange(call, "sparse_count", sparse_count, 1, INT32_MAX);
    return Batch(call, TokenBatch::FormOf(call, "layout_query", layout_query),
                 TokenBatch::FormOf(call, "layout_key", layout_key),
                 block_table);
  }

  // Returns the indices, and writes their scores to `values` if it is present.
  Tensor FindBest(Call call, const TokenBatch& batch, const IndexerOperands& x,
                  const ElementType& element, Tensor key_scales,
                  Tensor values) const {
    const Tensor indices =
        call.Result(0, kCardlessI32, batch.tokens() + Shape{1, sparse_count});
    LaunchTokens<BestKeys>(
        call, {batch, x.key, x.products()}, element, Reads(x.query),
        Reads(x.key), Reads(x.weights), Reads(key_scales),
        Writes(call.Reshape(indices, {batch.count(), sparse_count})),
        Writes(values));
    return indices;
  }
};

struct LightningIndexer {
  static constexpr auto kOp = "npu::npu_lightning_indexer";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor weights, *, Tensor? "
      "actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None, "
      "Tensor? block_table=None, str layout_query=\"BSND\", str "
      "layout_key=\"BSND\", int sparse_count=2048, int sparse_mode=3, int "
      "pre_tokens=9223372036854775807, int next_tokens=9223372036854775807, "
      "bool return_value=False) -> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "query, key, weights: npu_lightning_indexer_grad(query, key, grad1, "
      "result0, weights, actual_seq_lengths_query, actual_seq_lengths_key, "
      "layout_query, sparse_mode, pre_tokens, next_tokens)";
  static constexpr auto kSizes = "[*query.shape[:-2], 1, sparse_count]";

  struct Arguments : BestKeysArguments {
    CARDLESS_ARGUMENT(bool, return_value);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const TokenBatch batch = in.PagedBatch(call);
    const IndexerOperands x(call, batch, "query", in.query, "key", in.key,
                            in.weights);
    const Tensor values =
        in.return_value
            ? call.Temporary(kCardlessF32, {batch.count(), in.sparse_count})
            : Tensor();
    const Tensor indices =
        in.FindBest(call, batch, x, elements::kFloat32, {}, values);
    const Dtype dtype = in.query.dtype();
    return {indices,
            values ? call.Reshape(call.Cast(values, dtype), indices.sizes())
                   : call.Result(1, dtype, {0})};
  }
};

struct ScaledWeights : Pointwise<2, Promote::kCommon, 1 << kCardlessF32> {
  static auto Apply(auto weight, auto scale) { return weight * scale; }
};

struct QuantLightningIndexer {
  static constexpr auto kOp = "npu::npu_quant_lightning_indexer";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor weights, Tensor query_dequant_scale, "
      "Tensor key_dequant_scale, int query_quant_mode, int key_quant_mode, *, "
      "Tensor? actual_seq_lengths_query=None, Tensor? "
      "actual_seq_lengths_key=None, Tensor? block_table=None, str "
      "layout_query=\"BSND\", str layout_key=\"BSND\", int sparse_count=2048, "
      "int sparse_mode=3, int pre_tokens=9223372036854775807, int "
      "next_tokens=9223372036854775807, int? query_dtype=None, int? "
      "key_dtype=None) -> Tensor";
  static constexpr auto kSizes = LightningIndexer::kSizes;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : BestKeysArguments {
    CARDLESS_ARGUMENT(Tensor, query_dequant_scale);
    CARDLESS_ARGUMENT(Tensor, key_dequant_scale);
    CARDLESS_ARGUMENT(int64_t, query_quant_mode);
    CARDLESS_ARGUMENT(int64_t, key_quant_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, query_dtype);
    CARDLESS_ARGUMENT(std::optional<int64_t>, key_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const ElementType element =
        AcceptSparseElement(call, {"query", in.query, in.query_dtype});
    call.Check(
        element == AcceptSparseElement(call, {"key", in.key, in.key_dtype}),
        "`key` needs the type of `query`");
    AcceptValues(call, "query_quant_mode", in.query_quant_mode, {0});
    AcceptValues(call, "key_quant_mode", in.key_quant_mode, {0});
    const TokenBatch batch = in.PagedBatch(call);
    IndexerOperands x(call, batch, "query", in.query, "key", in.key, in.weights,
                      kByteDtypes);
    if (element.is_small_float()) x.query = Decoded(call, element, x.query);
    AcceptDtypes(call, "query_dequant_scale", in.query_dequant_scale,
                 kSparseDtypes);
    AcceptDtypes(call, "key_dequant_scale", in.key_dequant_scale,
                 kSparseDtypes);
    AcceptShape(call, "key_dequant_scale", in.key_dequant_scale,
                in.key.sizes().First(in.key.rank() - 1));
    const Tensor scales = batch.OfTokens(
        "query_dequant_scale", in.query_dequant_scale, {x.query.size(1)});
    // The card rounds these products to the dtype of the scales.
    x.weights =
        call.Cast(call.Cast(Map<ScaledWeights>(call, {x.weights, scales}),
                            scales.dtype()),
                  kCardlessF32);
    const Tensor key_scales = in.key_dequant_scale.Unsqueeze(in.key.rank() - 1);
    return in.FindBest(call, batch, x, element,
                       batch.OfKeys("key_dequant_scale", key_scales, 1), {});
  }
};

class IndexerGradients {
 public:
  struct Tensors {
    Layout query, key, weights, of_values, of_query, of_key, of_weights;
  };

  IndexerGradients(Run run, const ChosenKeys& chosen, bool, const Tensors& t)
      : chosen_(chosen),
        t_(t),
        scores_(run, chosen, t.query, t.key, t.weights) {}

  void Compute(int64_t token) {
    const auto* const given = TokenRow<const float>(t_.of_values, token);
    for (int64_t i = 0; i < chosen_.count(); ++i)
      scores_.scores()[i] = given[chosen_.column(i)];
    scores_.Differentiate(token, t_.of_query, t_.of_key, t_.of_weights);
  }

 private:
  const ChosenKeys& chosen_;
  Tensors t_;
  IndexScores scores_;
};

struct LightningIndexerGrad {
  static constexpr auto kOp = "npu::npu_lightning_indexer_grad";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor dy, Tensor sparse_indices, Tensor "
      "weights, Tensor? actual_seq_lengths_query=None, Tensor? "
      "actual_seq_lengths_key=None, str? layout=\"BSND\", int? sparse_mode=3, "
      "int? pre_tokens=9223372036854775807, int? "
      "next_tokens=9223372036854775807) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "query, key, weights";

  struct Arguments : IndexerArguments {
    CARDLESS_ARGUMENT(Tensor, dy);
    CARDLESS_ARGUMENT(Tensor, sparse_indices);
    CARDLESS_ARGUMENT(std::optional<Text>, layout);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& given) {
    // Unlike the other operators, this one takes None as the mode 0.
    Arguments in = given;
    in.sparse_mode = in.sparse_mode.value_or(0);
    const TokenBatch::Form form = TokenBatch::FormOf(call, "layout", in.layout);
    const TokenBatch batch = in.Batch(call, form, form);
    const IndexerOperands x(call, batch, "query", in.query, "key", in.key,
                            in.weights);
    // The head of the keys may be left out.
    const bool lacks_head = in.sparse_indices.rank() == in.query.rank() - 1;
    const Tensor indices = batch.OfIndices(
        lacks_head ? in.sparse_indices.Unsqueeze(batch.tokens().size())
                   : in.sparse_indices);
    const std::array sums = {GradientSums(call, x.query),
                             GradientSums(call, x.key),
                             GradientSums(call, x.weights)};
    AcceptDtypes(call, "dy", in.dy, kFloats);
    AcceptShape(call, "dy", in.dy, in.sparse_indices.sizes());
    LaunchTokens<IndexerGradients>(
        call, {batch, x.key, 3 * x.products(), indices, 1, true}, false,
        Reads(x.query), Reads(x.key), Reads(x.weights),
        Reads(call.Reshape(call.Cast(in.dy, kCardlessF32), indices.sizes())),
        Updates(sums[0]), Updates(sums[1]), Updates(sums[2]));
    return {AsGradientOf(call, sums[0], in.query),
            AsGradientOf(call, sums[1], in.key),
            AsGradientOf(call, sums[2], in.weights)};
  }
};

}  // namespace

CARDLESS_EXPORT(LightningIndexer, QuantLightningIndexer, LightningIndexerGrad);

}  // namespace cardless
