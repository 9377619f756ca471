// The code that the attention operators of ATB, the vendor's transformer
// library, share. Their queries are [tokens, heads, features], their lengths
// are not cumulative, and their masks are added to the scores.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_ATB_ATTENTION_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_ATB_ATTENTION_H_

#include <cstdint>

#include "ops/ascend/attention/inference.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The values of `mask_type` in the operators for prefill.
enum AtbMask : uint8_t {
  kAtbAdded = 1,
  kAtbAlibi,
  kAtbTriangle,
  kAtbSlopes,
  kAtbRootedSlopes,
  kAtbLeftAlignedSlopes,
};

// cardless needs no workspace, so it asks for an empty one and never uses it.
inline Tensor NoAtbWorkspace(Call call) {
  return call.Result(0, kCardlessU8, {0});
}

// The arguments that all the operators have, except latent attention.
struct AtbArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(double, scale_value);
  CARDLESS_ARGUMENT(int64_t, num_heads);
  CARDLESS_ARGUMENT(int64_t, num_kv_heads);
};

// Adds the arguments of the operators that read a paged KV cache. As everywhere
// in ATB, the lengths are a tensor in some operators and a list in others.
struct AtbCacheArguments : AtbArguments {
  CARDLESS_ARGUMENT(Tensor, key_cache);
  CARDLESS_ARGUMENT(Tensor, block_table);
  CARDLESS_ARGUMENT(Value, context_lens);
};

// Adds a separate cache for the values.
struct AtbTwoCacheArguments : AtbCacheArguments {
  CARDLESS_ARGUMENT(Tensor, value_cache);
};

// Adds the arguments for several queries per sample, as in chunked prefill.
struct AtbChunkArguments : AtbTwoCacheArguments {
  CARDLESS_ARGUMENT(Tensor, mask);
  CARDLESS_ARGUMENT(Value, seq_len);
};

// Adds `out`, for an operator that writes it but does not return it.
template <typename Base>
struct WithOut : Base {
  CARDLESS_ARGUMENT(Tensor, out);
};

class AtbProblem : public Inference {
 public:
  // Without `seq_len`, each token of the query is a sample of its own.
  AtbProblem(Call call, Tensor query, int64_t heads, int64_t key_heads,
             double scale, Value seq_len = {})
      : call_(call),
        layout_(seq_len.is_none() ? "BND" : "TND"),
        key_heads_(
            AcceptHeads(call, "num_heads", heads, "num_kv_heads", key_heads)) {
    AcceptDtypes(call, "query", query, kInferenceDtypes);
    options = {.scale = scale, .is_packed = true};
    queries = {LengthsOf("seq_len", seq_len),
               layout_.is_packed() ? Lengths::kPacked : Lengths::kPadded};
    inputs.query = OfTokens("query", query, heads);
    AcceptRange(call, "the head size of query", inputs.query.size(3), 1);
  }

  AtbProblem(Call call, const AtbArguments& in, Value seq_len = {})
      : AtbProblem(call, in.query, in.num_heads, in.num_kv_heads,
                   in.scale_value, seq_len) {}

  // Returns a view by heads of [tokens, heads, features]. The last two
  // dimensions may be merged.
  Tensor OfTokens(const char* name, Tensor tensor, int64_t heads) const {
    AcceptRanks(call_, name, tensor, 2, 3);
    if (tensor.rank() == 2) tensor = SplitHeads(name, tensor, heads);
    return layout_.View(call_, name, tensor, heads,
                        queries.values ? queries.values.size(0) : 0);
  }

  // Does the same for a cache of [blocks, block size, heads, features], or for
  // one in the NZ format: [blocks, strips of all heads, block size, width].
  Tensor OfCache(const char* name, Tensor cache, bool is_nz) const {
    AcceptRanks(call_, name, cache, is_nz ? 4 : 3, 4);
    call_.Check(cache.size(is_nz ? 2 : 1) > 0, "`", name, "` has empty blocks");
    if (is_nz) {
      call_.Check(cache.size(1) % key_heads_ == 0, "`", name, "` has ",
                  cache.size(1),
                  " strips in the format NZ, which do not divide among ",
                  key_heads_, " heads");
      return StripsOfNz(call_, name, cache.Split(1, key_heads_));
    }
    return HeadLayout(cache.rank() == 3 ? "BSH" : "BSND")
        .View(call_, name, cache, key_heads_);
  }

  // Makes each sample attend to its own tokens, without a cache.
  void SetOwnKeys(Tensor key, Tensor value) {
    AcceptDtypeOf(call_, "key", key, "query", inputs.query);
    AcceptDtypeOf(call_, "value", value, "query", inputs.query);
    keys = queries;
    SetKeys(call_, "key", OfTokens("key", key, key_heads_), "value",
            OfTokens("value", value, key_heads_));
  }

  // Takes views from OfCache(). A context length includes the sample's queries.
  void SetContexts(Tensor key, Tensor value, Tensor table, Value context_lens) {
    SetPages(call_, "block_table", table);
    SetKeys(call_, "key_cache", key, "value_cache", value);
    keys.values = LengthsOf("context_lens", context_lens);
    const int64_t count = keys.values ? keys.values.size(0) : 0;
    call_.Check(count == batch(), "`context_lens` has ", count,
                " lengths, but needs one for each of ", batch(), " samples");
  }

  void SetCaches(const AtbTwoCacheArguments& in) {
    AcceptDtypeOf(call_, "key_cache", in.key_cache, "query", inputs.query);
    AcceptDtypeOf(call_, "value_cache", in.value_cache, "query", inputs.query);
    const bool is_nz = IsNz(in.key_cache);
    const Tensor keys_by_head = OfCache("key_cache", in.key_cache, is_nz);
    SetContexts(keys_by_head, OfCache("value_cache", in.value_cache, is_nz),
                in.block_table, in.context_lens);
  }

  // Adds a mask of [queries, keys], which may have a leading batch dimension. A
  // bf16 mask holds 1 for a hidden key, which the card multiplies by -3e38.
  void AddMask(Tensor mask) {
    mask = FromNz(Accepted(mask, 2, 4));
    inputs.bias =
        OverScores(call_, "mask", mask.rank() == 3 ? mask.Unsqueeze(1) : mask);
    options.bias_scale = mask.dtype() == kCardlessBF16 ? -3e38 : 1;
  }

  // Adds a bias of [heads, queries, keys], which may have a leading batch
  // dimension.
  void AddAlibi(Tensor mask) {
    inputs.bias = OverScores(call_, "mask", Accepted(mask, 3, 4));
  }

  // Adds a mask of [tokens of all samples, keys].
  void AddMaskByToken(Tensor mask) {
    mask = FromNz(Accepted(mask, 2, 4));
    AcceptRank(call_, "mask", mask, 2);
    inputs.bias = OverScores(call_, "mask", mask);
    options.is_packed = false;
  }

  // A compressed mask is a triangle of a fixed size that only stands for
  // causality. With `slopes`, it also stands for ALiBi's distances.
  void SetCompressedMask(Tensor mask, int64_t type = kAtbTriangle,
                         Tensor slopes = {}) {
    const bool has_slopes = type != kAtbTriangle;
    mask = Accepted(mask, 2, 4);
    const bool is_nz = IsNzMask(mask);
    const int64_t side = mask.size(-2);
    // The test divides, because the square of a huge side would overflow.
    call_.Check(
        (mask.rank() == 2 || is_nz) && side > 0 && mask.numel() / side == side,
        "`mask` has the shape ", mask.sizes(),
        ", but a compressed one has to be square, whatever the lengths");
    AcceptFirstRow(
        call_.Flatten(call_.Cast(mask.Narrow(-2, 0, 1), kCardlessF32)));
    options.band = {.after = 0, .aligns_ends = true};

    call_.Check(has_slopes == static_cast<bool>(slopes),
                "`slopes` is needed for mask_type 4 and 5, and only for those");
    AcceptDtypes(call_, "slopes", slopes, kFloats);
    AcceptShape(call_, "slopes", slopes, {heads()});
    inputs.slopes = call_.Cast(slopes, kCardlessF32);
    options.roots_distances = type == kAtbRootedSlopes;
  }

  // Queues the attention, and returns its output as [tokens, heads, features].
  Tensor Compute(Dtype dtype, Tensor logsumexp = {}) const {
    const Tensor output = call_.Temporary(dtype, OutputSizes(layout_));
    Queue(call_, layout_, output, logsumexp, /*without_keys=*/-__builtin_inf());
    return output;
  }

  // Copies `output` to `out`, which is never resized and may alias the query.
  Tensor Write(Tensor out, Tensor output) const {
    Require(call_, "out", out, "for the result");
    AcceptDtypeOf(call_, "out", out, "query", inputs.query);
    AcceptShape(call_, "out", out,
                out.rank() == 2
                    ? Shape{output.size(0), heads() * output.size(2)}
                    : output.sizes());
    return call_.Copy(out, call_.Reshape(output, out.sizes()));
  }
  Tensor Write(Tensor out) const {
    return Write(out, Compute(inputs.query.dtype()));
  }

 private:
  static constexpr int64_t kNzWidth = 16;

  // A plan cannot see a tensor's format, so it infers NZ from the shape.
  bool IsNz(Layout key_cache) const {
    const int64_t features = inputs.query.size(3);
    return key_cache.rank() == 4 && key_cache.size(3) == kNzWidth &&
           key_cache.size(1) * kNzWidth == key_heads_ * features &&
           (key_cache.size(2) != key_heads_ || features != kNzWidth);
  }

  Tensor LengthsOf(const char* name, Value lengths) const {
    const Tensor tensor = call_.TensorOf(lengths);
    AcceptDtypes(call_, name, tensor, kAnyIndex);
    AcceptRank(call_, name, tensor, 1);
    return tensor ? Upload(call_, tensor)
                  : Upload(call_, List<int64_t>(call_, lengths.abi()));
  }

  Tensor SplitHeads(const char* name, Tensor tensor, int64_t heads) const {
    return HeadLayout("BH").View(call_, name, tensor, heads).Arrange({0, 1, 3});
  }

  Tensor Accepted(Tensor mask, int least_rank, int most_rank) const {
    Require(call_, "mask", mask, "for this mask_type");
    AcceptDtypeOf(call_, "mask", mask, "query", inputs.query);
    AcceptRanks(call_, "mask", mask, least_rank, most_rank);
    return mask;
  }

  // A mask in the NZ format is [1, strips, queries, width].
  static bool IsNzMask(Layout mask) {
    return mask.rank() == 4 && mask.size(0) == 1 && mask.size(3) == kNzWidth;
  }
  Tensor FromNz(Tensor mask) const {
    if (!IsNzMask(mask)) return mask;
    return call_.Reshape(mask.Arrange({2, 1, 3}),
                         {mask.size(2), mask.size(1) * kNzWidth});
  }

  // Checks on the device that a compressed mask is not inverted.
  void AcceptFirstRow(Tensor row) const {
    const auto kernel = [](Run run, View<const float> row) {
      for (int64_t j = 0; j < row.size(0); ++j) {
        if ((row.row(0)[j] != 0) == (j > 0)) continue;
        return run.Fail(kCardlessRuntimeError,
                        "a compressed `mask` has to be 0 on its diagonal and "
                        "not above it, but [0, ",
                        j, "] differs. The card would compute wrong values");
      }
    };
    Launch(call_, kernel, Reads(row));
  }

  Call call_;
  HeadLayout layout_;
  int64_t key_heads_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_ATB_ATTENTION_H_
