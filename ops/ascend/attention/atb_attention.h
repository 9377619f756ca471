// The attention of the vendor's transformer library, ATB. Its queries are
// [tokens, heads, features], its lengths are no running totals, and its masks
// are added to the scores.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_ATB_ATTENTION_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_ATB_ATTENTION_H_

#include <cstdint>

#include "ops/ascend/attention/inference.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The `mask_type` of the operators for prompts.
enum AtbMask : uint8_t {
  kAtbAdded = 1,
  kAtbAlibi,
  kAtbTriangle,
  kAtbSlopes,
  kAtbRootedSlopes,
  kAtbLeftAlignedSlopes,
};

// No operator needs a workspace here.
inline Tensor NoAtbWorkspace(Call call) {
  return call.Result(0, kCardlessU8, {0});
}

class AtbProblem : public Inference {
 public:
  // Lengths are a list or a tensor. Without `seq_len`, each token is a sample.
  AtbProblem(Call call, Tensor query, int64_t heads, int64_t key_heads,
             double scale, Value seq_len = {})
      : call_(call),
        layout_(seq_len.is_none() ? "BND" : "TND"),
        key_heads_(
            AcceptHeads(call, "num_heads", heads, "num_kv_heads", key_heads)) {
    AcceptDtypes(call, "query", query, kHalves);
    options = {.scale = scale, .is_packed = true};
    queries = {LengthsOf("seq_len", seq_len),
               layout_.is_packed() ? Lengths::kPacked : Lengths::kPadded};
    inputs.query = OfTokens("query", query, heads);
    AcceptRange(call, "the head size of query", inputs.query.size(3), 1);
  }

  // From [tokens, heads, features], of which the last two may be one.
  Tensor OfTokens(const char* name, Tensor tensor, int64_t heads) const {
    AcceptRanks(call_, name, tensor, 2, 3);
    if (tensor.rank() == 2) tensor = SplitHeads(name, tensor, heads);
    return layout_.View(call_, name, tensor, heads,
                        queries.values ? queries.values.size(0) : 0);
  }

  // From [blocks, block size, heads, features], likewise, or from NZ: [blocks,
  // strips of all heads, block size, width].
  Tensor OfCache(const char* name, Tensor cache, bool is_nz) const {
    AcceptRanks(call_, name, cache, is_nz ? 4 : 3, 4);
    call_.Check(cache.size(is_nz ? 2 : 1) > 0, "`", name, "` has empty blocks");
    if (is_nz) {
      call_.Check(cache.size(1) % key_heads_ == 0, "`", name, "` has ",
                  cache.size(1),
                  " strips in the format NZ, which do not divide among ",
                  key_heads_, " heads");
      return StripsOfNz(cache.Split(1, key_heads_));
    }
    return HeadLayout(cache.rank() == 3 ? "BSH" : "BSND")
        .View(call_, name, cache, key_heads_);
  }

  // Each sample attends to its own tokens.
  void SetOwnKeys(Tensor key, Tensor value) {
    AcceptDtypeOf(call_, "key", key, "query", inputs.query);
    AcceptDtypeOf(call_, "value", value, "query", inputs.query);
    keys = queries;
    SetKeys(call_, "key", OfTokens("key", key, key_heads_), "value",
            OfTokens("value", value, key_heads_));
  }

  // Takes views from OfCache(). A context includes the sample's queries.
  void SetContexts(Tensor key, Tensor value, Tensor table, Value context_lens) {
    SetPages(call_, "block_table", table);
    SetKeys(call_, "key_cache", key, "value_cache", value);
    keys.values = LengthsOf("context_lens", context_lens);
    const int64_t count = keys.values ? keys.values.size(0) : 0;
    call_.Check(count == batch(), "`context_lens` has ", count,
                " lengths, but needs one for each of ", batch(), " samples");
  }

  void SetCaches(Tensor key, Tensor value, Tensor table, Value context_lens) {
    AcceptDtypeOf(call_, "key_cache", key, "query", inputs.query);
    AcceptDtypeOf(call_, "value_cache", value, "query", inputs.query);
    const Tensor by_head = OfCache("key_cache", key, IsNz(key));
    SetContexts(by_head, OfCache("value_cache", value, IsNz(key)), table,
                context_lens);
  }

  // [queries, keys], perhaps for each sample. In bfloat16 it has 1 for a hidden
  // key, and the card scales that.
  void AddMask(Tensor mask) {
    mask = FromNz(Accepted(mask, 2, 4));
    inputs.bias =
        OverScores(call_, "mask", mask.rank() == 3 ? mask.Unsqueeze(1) : mask);
    options.bias_scale = mask.dtype() == kCardlessBF16 ? -3e38 : 1;
  }

  // [heads, queries, keys], perhaps for each sample.
  void AddAlibi(Tensor mask) {
    inputs.bias = OverScores(call_, "mask", Accepted(mask, 3, 4));
  }

  // [tokens of all samples, keys]
  void AddMaskByToken(Tensor mask) {
    mask = FromNz(Accepted(mask, 2, 4));
    AcceptRank(call_, "mask", mask, 2);
    inputs.bias = OverScores(call_, "mask", mask);
    options.is_packed = false;
  }

  // A compressed mask stands for causality, and with slopes for distances too.
  void SetCompressedMask(Tensor mask, int64_t type = kAtbTriangle,
                         Tensor slopes = {}) {
    const bool has_slopes = type != kAtbTriangle;
    mask = Accepted(mask, 2, 4);
    const bool is_nz = IsNzMask(mask);
    const int64_t side = mask.size(-2);
    call_.Check((mask.rank() == 2 || is_nz) && mask.numel() == side * side &&
                    (has_slopes ? side == 256 : side == 128 || side == 2048),
                "`mask` has the shape ", mask.sizes(),
                ", but a compressed one needs ",
                has_slopes ? "[256, 256]" : "[128, 128] or [2048, 2048]",
                ", whatever the lengths");
    AcceptFirstRow(
        call_.Flatten(call_.Cast(mask.Narrow(-2, 0, 1), kCardlessF32)));
    options.band = {.after = 0, .aligns_ends = true};

    call_.Check(has_slopes == static_cast<bool>(slopes),
                "`slopes` is needed for mask_type 4 and 5, and only for those");
    AcceptDtypes(call_, "slopes", slopes, kWideFloats);
    AcceptShape(call_, "slopes", slopes, {heads()});
    inputs.slopes = call_.Cast(slopes, kCardlessF32);
    options.roots_distances = type == kAtbRootedSlopes;
  }

  // Gives [tokens, heads, features].
  Tensor Compute(Dtype dtype, Tensor logsumexp = {}) const {
    const Tensor output = call_.Temporary(dtype, OutputSizes(layout_));
    Queue(call_, layout_, output, logsumexp, /*blind=*/-__builtin_inf());
    return output;
  }

  // `out` is never resized, and may be the query itself.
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

  // Only its shape tells.
  bool IsNz(Layout key_cache) const {
    const int64_t features = inputs.query.size(3);
    return key_cache.rank() == 4 && key_cache.size(3) == kNzWidth &&
           key_cache.size(1) * kNzWidth == key_heads_ * features &&
           (key_cache.size(2) != key_heads_ || features != kNzWidth);
  }

  Tensor LengthsOf(const char* name, Value lengths) const {
    const Tensor tensor = call_.TensorOf(lengths);
    AcceptDtypes(call_, name, tensor, kIntIndex);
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

  // As [1, strips, queries, width].
  static bool IsNzMask(Layout mask) {
    return mask.rank() == 4 && mask.size(0) == 1 && mask.size(3) == kNzWidth;
  }
  Tensor FromNz(Tensor mask) const {
    if (!IsNzMask(mask)) return mask;
    return call_.Reshape(mask.Arrange({2, 1, 3}),
                         {mask.size(2), mask.size(1) * kNzWidth});
  }

  void AcceptFirstRow(Tensor row) const {
    const auto kernel = [](Run run, View<const float> row) {
      for (int64_t j = 0; j < row.size(0); ++j) {
        if ((row.data()[j] != 0) == (j > 0)) continue;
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
