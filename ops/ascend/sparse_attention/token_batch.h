// The batch of DeepSeek's sparse attention, in which each query token chooses
// its own keys. Whatever the layouts, a kernel sees one row for each query
// token, and keys of [pages, page size, features] that all heads share.

#ifndef CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_TOKEN_BATCH_H_
#define CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_TOKEN_BATCH_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "ops/ascend/attention/layouts.h"
#include "ops/ascend/attention/samples.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// These operators accumulate in fp32, so they cannot take float64.
inline constexpr DtypeSet kSparseDtypes = kHalves | 1 << kCardlessF32;

// The keys that one query token can see.
struct Reach {
  int64_t sample = 0;
  // The row of the first key, which counts through all the pages. It is unused
  // if there is a block table.
  int64_t first = 0;
  int64_t count = 0;
};

// The arguments that say which keys are visible.
struct SparseMaskArguments : NamedArguments {
  CARDLESS_ARGUMENT(std::optional<int64_t>, sparse_mode);
  CARDLESS_ARGUMENT(std::optional<int64_t>, pre_tokens);
  CARDLESS_ARGUMENT(std::optional<int64_t>, next_tokens);
};

// Fills in the Reach of each query token. A token of no sample sees no key.
struct FindReaches {
  void operator()(Run run, View<Reach> reaches,
                  View<const Sample> samples) const {
    std::fill_n(reaches.data(), reaches.size(0), Reach());
    for (int64_t i = 0; i < samples.size(0); ++i) {
      const Extent queries = samples.data()[i].queries;
      const Extent keys = samples.data()[i].keys;
      if (!IsWithin(run, i, " queries", queries, query_room) ||
          !IsWithin(run, i, " keys", keys, key_room))
        return;
      Reach* const rows =
          reaches.data() + queries.first + (packs_queries ? 0 : i * query_room);
      for (int64_t j = 0; j < queries.count; ++j) {
        const int64_t hidden = is_causal ? queries.count - 1 - j : 0;
        rows[j] = {i, keys.first + (packs_keys ? 0 : i * key_room),
                   std::max<int64_t>(keys.count - hidden, 0)};
      }
    }
  }

  int64_t query_room;
  int64_t key_room;
  bool packs_queries;
  bool packs_keys;
  bool is_causal;
};

class TokenBatch {
 public:
  enum Form : uint8_t { kPadded, kPacked, kPaged };

  static Form FormOf(Call call, const char* name, std::optional<Text> layout) {
    return static_cast<Form>(
        layout ? AcceptWords(call, name, *layout, {"BSND", "TND", "PA_BSND"})
               : 0);
  }

  // One side of the attention. `lengths` is a tensor, a list or None.
  struct Side {
    Tensor tensor;
    Form form;
    const char* lengths_name;
    Value lengths;
  };

  TokenBatch(Call call, const SparseMaskArguments& mask, const Side& queries,
             const Side& keys, Tensor block_table = {})
      : call_(call), pages_(block_table) {
    call.Check(queries.form != kPaged, "only the keys can be paged");
    call.Check(keys.form == kPaged || keys.form == queries.form,
               "keys that are not paged need the layout of the queries");
    const bool packs = queries.form == kPacked;
    tokens_ = LeadingSizes("query", queries);
    key_rows_ = LeadingSizes("key", keys);
    NotImplementedIf(call, keys.tensor.size(-2) != 1,
                     "sparse attention with several heads of keys");
    const Lengths query_lengths = LengthsOf(queries, tokens_[-1]);
    samples_ = packs ? query_lengths.values.size(0) : tokens_[0];
    most_keys_ = key_rows_[-1];
    if (keys.form == kPaged) {
      AcceptPages();
    } else {
      AcceptOnlyNone(call, "block_table", pages_, "unless the keys are paged");
      call.Check(packs || key_rows_[0] == samples_, "`key` has ", key_rows_[0],
                 " samples, but `query` has ", samples_);
    }
    const int64_t mode = mask.sparse_mode.value_or(3);
    AcceptValues(call, "sparse_mode", mode, {0, 3});
    NotImplementedIf(
        call,
        mode == 0 && std::min(mask.pre_tokens.value_or(INT64_MAX),
                              mask.next_tokens.value_or(INT64_MAX)) <
                         std::max(most_keys_, tokens_[-1]),
        "a window of `pre_tokens` or `next_tokens`");
    reaches_ = call.Temporary(kCardlessU8, {count(), sizeof(Reach)});
    const SampleTable table(call, samples_, query_lengths,
                            LengthsOf(keys, most_keys_));
    Launch(call,
           FindReaches{tokens_[-1], most_keys_, packs, keys.form == kPacked,
                       mode == 3},
           Writes(reaches_), Reads(table.Finish({})));
  }

  // The sizes that count the query tokens: [batch, sequence] or [tokens].
  const Shape& tokens() const { return tokens_; }
  int64_t count() const { return tokens_.Product(); }
  int64_t samples() const { return samples_; }
  int64_t most_keys() const { return most_keys_; }
  Tensor reaches() const { return reaches_; }
  Tensor pages() const { return pages_; }

  // Returns the shape of the softmax statistics, which has the single head of
  // the keys before the sequence.
  Shape StatisticSizes(const Shape& rest) const {
    return tokens_.First(tokens_.size() - 1) + Shape{1, tokens_[-1]} + rest;
  }

  // Checks that each query token has a tensor of `sizes`, and returns those
  // contiguously.
  Tensor OfTokens(const char* name, Tensor tensor, const Shape& sizes) const {
    if (!tensor) return tensor;
    AcceptShape(call_, name, tensor, tokens_ + sizes);
    return call_.Reshape(tensor, Shape{count()} + sizes);
  }

  // Returns saved statistics as [tokens, heads] in fp32. Each of `key_heads`
  // has a `group` of them, and comes before the sequence.
  Tensor OfStatistics(const char* name, Tensor tensor, const Shape& group,
                      int64_t key_heads = 1) const {
    Shape sizes = StatisticSizes(group);
    sizes[tokens_.size() - 1] = key_heads;
    AcceptDtypes(call_, name, tensor, kFloats);
    AcceptShape(call_, name, tensor, sizes);
    const Tensor by_head = call_.Reshape(
        call_.Cast(tensor, kCardlessF32),
        {count() / tokens_[-1], key_heads, tokens_[-1], group.Product()});
    return call_.Reshape(by_head.Arrange({0, 2, 1, 3}),
                         {count(), key_heads * group.Product()});
  }

  // Returns a tensor that is laid out like the keys as [pages, page size,
  // features of all heads], with contiguous features.
  Tensor OfKeys(const char* name, Tensor tensor, int64_t features,
                int64_t heads = 1) const {
    if (!tensor) return tensor;
    AcceptShape(call_, name, tensor, key_rows_ + Shape{heads, features});
    if (heads > 1 || (features > 1 && tensor.stride(-1) != 1))
      tensor = call_.Reshape(tensor, key_rows_ + Shape{1, heads * features});
    return tensor.rank() == 3 ? tensor.Arrange({Tensor::kNewDim, 0, 2})
                              : tensor.Arrange({0, 1, 3});
  }

  // Returns `sparse_indices` as [tokens, count].
  Tensor OfIndices(Tensor indices) const {
    AcceptDtypes(call_, "sparse_indices", indices, kIntIndex);
    AcceptRank(call_, "sparse_indices", indices, tokens_.size() + 2);
    AcceptNonEmpty(call_, "sparse_indices", indices);
    return OfTokens("sparse_indices", indices, {1, indices.size(-1)})
        .Arrange({0, 2});
  }

 private:
  Shape LeadingSizes(const char* name, const Side& side) const {
    AcceptRank(call_, name, side.tensor, side.form == kPacked ? 3 : 4);
    AcceptNonEmpty(call_, name, side.tensor);
    AcceptHeadExtent(call_, "the number of heads", side.tensor.size(-2));
    AcceptHeadExtent(call_, "the head size", side.tensor.size(-1));
    return side.tensor.sizes().First(side.tensor.rank() - 2);
  }

  Lengths LengthsOf(const Side& side, int64_t most) const {
    const Tensor tensor = call_.TensorOf(side.lengths);
    AcceptDtypes(call_, side.lengths_name, tensor, kAnyIndex);
    const Tensor values =
        tensor ? Upload(call_, tensor)
               : Upload(call_, List<int64_t>(call_, side.lengths.abi()));
    if (side.form != kPadded)
      Require(call_, side.lengths_name, values, "for this layout");
    return {values, side.form == kPacked ? Lengths::kTotals : Lengths::kPadded,
            most};
  }

  void AcceptPages() {
    Require(call_, "block_table", pages_, "for paged keys");
    AcceptDtypes(call_, "block_table", pages_, kIntIndex);
    AcceptRank(call_, "block_table", pages_, 2);
    call_.Check(pages_.size(0) >= samples_,
                "`block_table` has too few rows for ", samples_, " samples");
    most_keys_ = SaturatedProduct(most_keys_, pages_.size(1));
  }

  Call call_;
  Tensor pages_;
  Tensor reaches_;
  Shape tokens_;
  Shape key_rows_;
  int64_t samples_;
  int64_t most_keys_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_SPARSE_ATTENTION_TOKEN_BATCH_H_
