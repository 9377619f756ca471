// DeepSeek's sparse attention, in which each query token attends to the latent
// keys that the lightning indexer has listed for it.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/sparse_attention/attention_workers.h"

namespace cardless {
namespace {

struct SparseArguments : SparseMaskArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Tensor, sparse_indices);
  CARDLESS_ARGUMENT(double, scale_value);
  CARDLESS_ARGUMENT(int64_t, sparse_block_size);
  CARDLESS_ARGUMENT(std::optional<int64_t>, attention_mode);

  TokenWork Work(Call call, const TokenBatch& batch, Tensor keys) const {
    // The tensors already say whether there is a rotary part.
    AcceptValues(call, "attention_mode", attention_mode.value_or(0), {0, 2});
    AcceptRange(call, "sparse_block_size", sparse_block_size, 1, INT32_MAX);
    return {batch, keys, 2 * query.size(-2) * query.size(-1),
            batch.OfIndices(sparse_indices), sparse_block_size};
  }

  // Without `value`, the keys are also the values.
  Tensor Values(Call call, const TokenBatch& batch) const {
    AcceptDtypeOf(call, "value", value, "query", query);
    return batch.OfKeys("value", value ? value : key, key.size(-1));
  }
};

struct SparseForwardArguments : SparseArguments {
  CARDLESS_ARGUMENT(Tensor, block_table);
  CARDLESS_ARGUMENT(Tensor, actual_seq_lengths_query);
  CARDLESS_ARGUMENT(Tensor, actual_seq_lengths_kv);
  CARDLESS_ARGUMENT(Text, layout_query);
  CARDLESS_ARGUMENT(Text, layout_kv);

  TokenBatch Batch(Call call) const {
    return {call,
            *this,
            {query, TokenBatch::FormOf(call, "layout_query", layout_query),
             "actual_seq_lengths_query", actual_seq_lengths_query},
            {key, TokenBatch::FormOf(call, "layout_kv", layout_kv),
             "actual_seq_lengths_kv", actual_seq_lengths_kv},
            block_table};
  }
};

struct SparseFlashAttention {
  static constexpr auto kOp = "npu::npu_sparse_flash_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor? value, Tensor sparse_indices, float "
      "scale_value, *, Tensor? block_table=None, Tensor? "
      "actual_seq_lengths_query=None, Tensor? actual_seq_lengths_kv=None, "
      "Tensor? query_rope=None, Tensor? key_rope=None, int "
      "sparse_block_size=1, str layout_query=\"BSND\", str layout_kv=\"BSND\", "
      "int sparse_mode=3, int pre_tokens=9223372036854775807, int "
      "next_tokens=9223372036854775807, int attention_mode=0, bool "
      "return_softmax_lse=False, Tensor? sinks=None) -> (Tensor, Tensor, "
      "Tensor)";
  static constexpr auto kBackward =
      "query, key, value, query_rope, key_rope: "
      "npu_sparse_flash_attention_grad(query, key, value, sparse_indices, "
      "grad0, result0, result1, result2, scale_value, sparse_block_size, "
      "query_rope, key_rope, actual_seq_lengths_query, actual_seq_lengths_kv, "
      "layout_query, sparse_mode, pre_tokens, next_tokens, attention_mode)";
  static constexpr auto kSizes =
      "query, *[[*query.shape[:-3], 1, *query.shape[-3:-1]]] * 2";

  struct Arguments : SparseForwardArguments {
    CARDLESS_ARGUMENT(Tensor, query_rope);
    CARDLESS_ARGUMENT(Tensor, key_rope);
    CARDLESS_ARGUMENT(bool, return_softmax_lse);
    CARDLESS_ARGUMENT(Tensor, sinks);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    const TokenBatch batch = in.Batch(call);
    const LatentOperands x(call, batch, in.query, in.key, in.query_rope,
                           in.key_rope);
    AcceptDtypes(call, "sinks", in.sinks, kFloats);
    AcceptShape(call, "sinks", in.sinks, {x.heads});
    const Shape sizes =
        in.return_softmax_lse ? batch.StatisticSizes({x.heads}) : Shape{0};
    const std::array results = {
        call.Result(0, in.query.dtype(), in.query.sizes()),
        call.Result(1, kCardlessF32, sizes),
        call.Result(2, kCardlessF32, sizes)};
    const auto statistic = [&](Tensor tensor) {
      return Writes(in.return_softmax_lse
                        ? call.Reshape(tensor, {batch.count(), x.heads})
                        : Tensor());
    };
    LaunchTokens<SparseForward>(
        call, in.Work(call, batch, x.key),
        SparseOptions{static_cast<float>(in.scale_value)}, Reads(x.query),
        Reads(x.key), Reads(x.query_rope), Reads(x.key_rope),
        Reads(in.Values(call, batch)), Reads(call.Cast(in.sinks, kCardlessF32)),
        Writes(call.Reshape(results[0], x.query.sizes())),
        statistic(results[1]), statistic(results[2]));
    return results;
  }
};

struct KvQuantSparseFlashAttention {
  static constexpr auto kOp = "npu::npu_kv_quant_sparse_flash_attention";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor value, Tensor sparse_indices, float "
      "scale_value, int key_quant_mode, int value_quant_mode, *, Tensor? "
      "key_dequant_scale=None, Tensor? value_dequant_scale=None, Tensor? "
      "block_table=None, Tensor? actual_seq_lengths_query=None, Tensor? "
      "actual_seq_lengths_kv=None, int sparse_block_size=1, str "
      "layout_query=\"BSND\", str layout_kv=\"BSND\", int sparse_mode=3, int "
      "pre_tokens=9223372036854775807, int next_tokens=9223372036854775807, "
      "int attention_mode=0, int quant_scale_repo_mode=1, int tile_size=128, "
      "int rope_head_dim=64, int? key_dtype=None, int? value_dtype=None) -> "
      "Tensor";
  static constexpr auto kSizes =
      "resized(query, -1, query.size(-1) - rope_head_dim)";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : SparseForwardArguments {
    CARDLESS_ARGUMENT(int64_t, key_quant_mode);
    CARDLESS_ARGUMENT(int64_t, value_quant_mode);
    CARDLESS_ARGUMENT(Tensor, key_dequant_scale);
    CARDLESS_ARGUMENT(Tensor, value_dequant_scale);
    CARDLESS_ARGUMENT(int64_t, quant_scale_repo_mode);
    CARDLESS_ARGUMENT(int64_t, tile_size);
    CARDLESS_ARGUMENT(int64_t, rope_head_dim);
    CARDLESS_ARGUMENT(std::optional<int64_t>, key_dtype);
    CARDLESS_ARGUMENT(std::optional<int64_t>, value_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const ElementType element =
        AcceptSparseElement(call, {"key", in.key, in.key_dtype});
    call.Check(element == AcceptSparseElement(
                              call, {"value", in.value, in.value_dtype}),
               "`value` needs the type of `key`");
    NotImplementedIf(call, in.key_quant_mode == 3, "the `key_quant_mode` 3");
    AcceptValues(call, "key_quant_mode", in.key_quant_mode, {2});
    AcceptValues(call, "value_quant_mode", in.value_quant_mode, {2});
    AcceptValues(call, "quant_scale_repo_mode", in.quant_scale_repo_mode, {1});
    AcceptDefault(call, "key_dequant_scale", !in.key_dequant_scale);
    AcceptDefault(call, "value_dequant_scale", !in.value_dequant_scale);
    AcceptDtypes(call, "query", in.query, kHalves);
    // The scales are only in `key`, so the card reads the values there too.
    const TokenBatch batch = in.Batch(call);
    const int64_t heads = in.query.size(-2);
    AcceptRange(call, "rope_head_dim", in.rope_head_dim, 0,
                in.query.size(-1) - 1);
    const int64_t features = in.query.size(-1) - in.rope_head_dim;
    call.Check(in.tile_size > 0 && in.tile_size % 2 == 0 &&
                   features % in.tile_size == 0,
               "`tile_size` is ", in.tile_size,
               ", but has to be an even divisor of ", features);
    const Tensor key =
        batch.OfKeys("key", in.key,
                     features + in.rope_head_dim * SizeOf(in.query.dtype()) +
                         features / in.tile_size * SizeOf(kCardlessF32));
    const Tensor query =
        batch.OfTokens("query", in.query, {heads, in.query.size(-1)});
    const Tensor output = call.Result(0, in.query.dtype(),
                                      batch.tokens() + Shape{heads, features});
    const Use none = Reads({});
    LaunchTokens<SparseForward>(
        call, in.Work(call, batch, key),
        SparseOptions{static_cast<float>(in.scale_value), in.tile_size,
                      element},
        Reads(query), Reads(key), none, none, none, none,
        Writes(call.Reshape(output, {batch.count(), heads, features})), none,
        none);
    return output;
  }
};

struct SparseFlashAttentionGrad {
  static constexpr auto kOp = "npu::npu_sparse_flash_attention_grad";
  static constexpr auto kSignature =
      "(Tensor query, Tensor key, Tensor? value, Tensor sparse_indices, Tensor "
      "d_out, Tensor out, Tensor softmax_max, Tensor softmax_sum, float "
      "scale_value, int sparse_block_size, Tensor? query_rope=None, Tensor? "
      "key_rope=None, Tensor? actual_seq_qlen=None, Tensor? "
      "actual_seq_kvlen=None, str? layout=\"BSND\", int? sparse_mode=3, int? "
      "pre_tokens=9223372036854775807, int? next_tokens=9223372036854775807, "
      "int? attention_mode=0) -> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "query, key, *[[0] if x is None else x for x in (value, query_rope, "
      "key_rope)]";

  struct Arguments : SparseArguments {
    CARDLESS_ARGUMENT(Tensor, d_out);
    CARDLESS_ARGUMENT(Tensor, out);
    CARDLESS_ARGUMENT(Tensor, softmax_max);
    CARDLESS_ARGUMENT(Tensor, softmax_sum);
    CARDLESS_ARGUMENT(Tensor, query_rope);
    CARDLESS_ARGUMENT(Tensor, key_rope);
    CARDLESS_ARGUMENT(Tensor, actual_seq_qlen);
    CARDLESS_ARGUMENT(Tensor, actual_seq_kvlen);
    CARDLESS_ARGUMENT(std::optional<Text>, layout);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    call.Check(in.softmax_max.numel() > 0,
               "`softmax_max` is empty; the forward pass needs "
               "`return_softmax_lse=True`");
    const TokenBatch::Form form = TokenBatch::FormOf(call, "layout", in.layout);
    const TokenBatch batch(
        call, in, {in.query, form, "actual_seq_qlen", in.actual_seq_qlen},
        {in.key, form, "actual_seq_kvlen", in.actual_seq_kvlen});
    const LatentOperands x(call, batch, in.query, in.key, in.query_rope,
                           in.key_rope);
    const auto like_query = [&](const char* name, Tensor tensor) {
      AcceptDtypeOf(call, name, tensor, "query", in.query);
      return Reads(batch.OfTokens(name, tensor, {x.heads, x.features}));
    };
    const Tensor values = in.Values(call, batch);
    std::array sums = {x.query, x.key, in.value ? values : Tensor(),
                       x.query_rope, x.key_rope};
    for (Tensor& sum : sums) sum = GradientSums(call, sum);
    TokenWork work = in.Work(call, batch, x.key);
    work.is_ordered = true;
    LaunchTokens<SparseBackward>(
        call, work, static_cast<float>(in.scale_value), Reads(x.query),
        Reads(x.key), Reads(x.query_rope), Reads(x.key_rope), Reads(values),
        like_query("out", in.out), like_query("d_out", in.d_out),
        Reads(batch.OfStatistics("softmax_max", in.softmax_max, {x.heads})),
        Reads(batch.OfStatistics("softmax_sum", in.softmax_sum, {x.heads})),
        Updates(sums[0]), Updates(sums[1]), Updates(sums[3]), Updates(sums[4]),
        Updates(sums[2]));
    const std::array arguments = {in.query, in.key, in.value, in.query_rope,
                                  in.key_rope};
    for (int i = 0; i < 5; ++i)
      sums[i] = sums[i] ? AsGradientOf(call, sums[i], arguments[i])
                        : call.Result(i, in.query.dtype(), {0});
    return sums;
  }
};

}  // namespace

CARDLESS_EXPORT(SparseFlashAttention, KvQuantSparseFlashAttention,
                SparseFlashAttentionGrad);

}  // namespace cardless
