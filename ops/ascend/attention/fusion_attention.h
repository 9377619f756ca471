// The code that the three versions of npu_fusion_attention, the vendor's
// attention for training, share with their backward operators.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_FUSION_ATTENTION_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_FUSION_ATTENTION_H_

#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/layouts.h"
#include "ops/ascend/attention/packed_statistics.h"
#include "ops/ascend/attention/samples.h"
#include "ops/ascend/attention/sparse_mode.h"
#include "ops/lib/attention/problem.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The arguments that every version has, in the forward and the backward pass.
struct FusionArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(int64_t, head_num);
  CARDLESS_ARGUMENT(Text, input_layout);
  CARDLESS_ARGUMENT(Tensor, pse);
  CARDLESS_ARGUMENT(Tensor, padding_mask);  // The card ignores it.
  CARDLESS_ARGUMENT(Tensor, atten_mask);
  CARDLESS_ARGUMENT(double, keep_prob);
  // For 2 the card takes care of rows that are wholly masked. cardless always
  // does.
  CARDLESS_ARGUMENT(int64_t, inner_precise);
  CARDLESS_ARGUMENT(List<int64_t>, prefix);
  // These two are tensors in version 3, and lists before it.
  CARDLESS_ARGUMENT(Value, actual_seq_qlen);
  CARDLESS_ARGUMENT(Value, actual_seq_kvlen);
  CARDLESS_ARGUMENT(int64_t, sparse_mode);
  CARDLESS_ARGUMENT(Text, softmax_layout);
  CARDLESS_ARGUMENT(Tensor, sink);
  // These two say when the card generates its dropout mask. cardless stores no
  // such mask, so they have no effect.
  CARDLESS_ARGUMENT(bool, gen_mask_parallel);
  CARDLESS_ARGUMENT(bool, sync);
};

// The inputs that only some versions have, or that they spell differently.
struct FusionOptions {
  double scale;
  int64_t before;
  int64_t after;
  Tensor query_rope;
  Tensor key_rope;
  int64_t pse_type = 1;
  int64_t query_offset = 0;
};

// The arguments of versions 1 and 3. The misspellings are the vendor's.
struct FusionV1Arguments : FusionArguments {
  CARDLESS_ARGUMENT(int64_t, pre_tockens);
  CARDLESS_ARGUMENT(int64_t, next_tockens);

  FusionOptions Options(Call /*call*/, double scale) const {
    return {scale, pre_tockens, next_tockens};
  }
};

struct FusionV2Arguments : FusionArguments {
  CARDLESS_ARGUMENT(int64_t, pre_tokens);
  CARDLESS_ARGUMENT(int64_t, next_tokens);
  CARDLESS_ARGUMENT(Tensor, query_rope);
  CARDLESS_ARGUMENT(Tensor, key_rope);
  CARDLESS_ARGUMENT(int64_t, pse_type);
  CARDLESS_ARGUMENT(List<int64_t>, q_start_idx);
  CARDLESS_ARGUMENT(List<int64_t>, kv_start_idx);

  FusionOptions Options(Call call, double scale) const {
    // The offset of a piece within a long sequence only matters to a generated
    // ALiBi bias.
    const auto start = [&](const char* name, List<int64_t> list) -> int64_t {
      AcceptRange(call, name, list.size(), 0, 1);
      return list.size() == 0
                 ? 0
                 : std::clamp(list[0], -Band::kEndless, Band::kEndless);
    };
    return {scale,
            pre_tokens,
            next_tokens,
            query_rope,
            key_rope,
            pse_type,
            start("the length of q_start_idx", q_start_idx) -
                start("the length of kv_start_idx", kv_start_idx)};
  }
};

// Checks those arguments, and translates them for the attention engine.
class FusionProblem {
 public:
  FusionProblem(Call call, const FusionArguments& in, const FusionOptions& more)
      : call_(call), layout_(LayoutOf(in.input_layout)) {
    AcceptHeadExtent(call, "head_num", in.head_num);
    call.Check(in.keep_prob > 0 && in.keep_prob <= 1, "`keep_prob` is ",
               in.keep_prob, ", but has to be in (0, 1]");
    call.Check(in.softmax_layout == "" ||
                   (in.softmax_layout == "TND" && layout_.is_packed()),
               "`softmax_layout` is '", in.softmax_layout,
               "', but only '' is accepted, or 'TND' if input_layout is");
    AcceptValues(call, "sparse_mode", in.sparse_mode,
                 layout_.is_packed() ? Shape{0, 1, 2, 3, 4, 6, 7, 8}
                                     : Shape{0, 1, 2, 3, 4, 5, 6});
    options = {.scale = more.scale,
               .is_packed = layout_.is_packed(),
               .dropout = 1 - in.keep_prob};
    has_statistics_by_sample_ = layout_.is_packed() && in.softmax_layout == "";

    const Tensor query_totals =
        Totals("actual_seq_qlen", in.actual_seq_qlen, in.query);
    const Tensor key_totals =
        Totals("actual_seq_kvlen", in.actual_seq_kvlen, in.key);
    if (layout_.is_packed()) {
      call.Check(query_totals.size(0) == key_totals.size(0),
                 "`actual_seq_qlen` has ", query_totals.size(0),
                 " totals, but `actual_seq_kvlen` has ", key_totals.size(0));
      samples_ = query_totals.size(0);
    }
    SetOperands(in, more);
    SetBias(in, more);
    const Bands bands = SetMask(in, more);
    const Tensor prefixes = Prefixes(in);
    options.band = bands.usual;
    if (layout_.is_packed() || prefixes) {
      const Lengths::Kind kind =
          layout_.is_packed() ? Lengths::kTotals : Lengths::kPadded;
      inputs.samples = SampleTable(call, inputs.query.size(0),
                                   {query_totals, kind, inputs.query.size(2)},
                                   {key_totals, kind, inputs.key.size(2)})
                           .Finish(bands, prefixes);
    }
  }

  Dtype type() const { return LaneType(inputs.query.dtype()); }
  Shape RowSizes() const { return inputs.query.sizes().First(3); }
  Shape OutputSizes() const {
    return layout_.Sizes(RowSizes() + Shape{inputs.value.size(3)});
  }
  Shape StatisticSizes() const {
    return layout_.statistics().Sizes(RowSizes() + Shape{kStatisticCopies});
  }

  // These two return a view by heads: of a tensor that has as many heads as
  // `like`, and of a softmax statistic.
  Tensor ByHead(Tensor tensor, Tensor like) const {
    return layout_.View(call_, "a result", tensor, like.size(1), samples_);
  }
  Tensor StatisticByHead(Tensor tensor) const {
    return layout_.statistics().View(call_, "a statistic", tensor,
                                     inputs.query.size(1), samples_);
  }

  // Allocates a result. A packed one is zeroed, because the engine skips the
  // rows that belong to no sample.
  Tensor Result(int index, Dtype dtype, const Shape& sizes) const {
    const Tensor result = call_.Result(index, dtype, sizes);
    return layout_.is_packed() ? Fill<kFloats>(call_, result, 0) : result;
  }

  // Converts a softmax statistic to the card's memory order, or back from it.
  Tensor Reorder(Tensor statistic, bool to_card) const {
    if (!has_statistics_by_sample_) return statistic;
    return ReorderPacked(call_, statistic, inputs.samples, to_card);
  }

  AttentionInputs<Tensor> inputs;
  AttentionOptions options;

 private:
  // These operators ignore the case of the layout's name.
  HeadLayout LayoutOf(Text text) const {
    static constexpr const char* kLayouts[] = {"BSH", "SBH", "BSND", "BNSD",
                                               "TND"};
    for (const char* layout : kLayouts) {
      if (text.size() == static_cast<int>(__builtin_strlen(layout)) &&
          __builtin_strncasecmp(layout, text.data(), text.size()) == 0)
        return HeadLayout(layout);
    }
    return HeadLayout(
        kLayouts[AcceptWords(call_, "input_layout", text, kLayouts)]);
  }

  // Checks cumulative sequence lengths, and copies them to the device. Only a
  // packed layout has any use for them.
  Tensor Totals(const char* name, Value given, Tensor rows) const {
    if (!layout_.is_packed()) return {};
    const Tensor tensor = call_.TensorOf(given);
    AcceptDtypes(call_, name, tensor, kAnyIndex);
    const List<int64_t> list(call_, tensor ? Value().abi() : given.abi());
    const Tensor totals = tensor ? Upload(call_, tensor) : Upload(call_, list);
    Require(call_, name, totals, "for the layout TND");
    if (rows.rank() > 0)
      AcceptLengths(call_, name, list, Lengths::kTotals, list.size(),
                    rows.size(0));
    return totals;
  }

  void SetOperands(const FusionArguments& in, const FusionOptions& more) {
    AcceptDtypes(call_, "query", in.query, kFloats);
    AcceptDtypeOf(call_, "key", in.key, "query", in.query);
    AcceptDtypeOf(call_, "value", in.value, "query", in.query);
    const Tensor query = inputs.query =
        layout_.View(call_, "query", in.query, in.head_num, samples_);
    AcceptHeadExtent(call_, "the head size of query", query.size(3));
    const int64_t key_heads = layout_.HeadsOf(in.key, query.size(3));
    call_.Check(key_heads > 0 && in.head_num % key_heads == 0, "`key` has ",
                key_heads, " heads, but `head_num`, ", in.head_num,
                ", has to be a multiple of that");
    const Tensor key = inputs.key =
        layout_.View(call_, "key", in.key, key_heads, samples_);
    const Tensor value = inputs.value =
        layout_.View(call_, "value", in.value, key_heads, samples_);
    const Shape key_rows = {query.size(0), key_heads, key.size(2)};
    AcceptShape(call_, "key", in.key,
                layout_.Sizes(key_rows + Shape{query.size(3)}));
    AcceptShape(call_, "value", in.value,
                layout_.Sizes(key_rows + Shape{value.size(3)}));
    AcceptHeadExtent(call_, "the head size of value", value.size(3));

    AcceptDtypes(call_, "sink", in.sink, kFloats);
    AcceptShape(call_, "sink", in.sink, {in.head_num});
    inputs.sink = call_.Cast(in.sink, type());

    if (!more.query_rope && !more.key_rope) return;
    Require(call_, "query_rope", more.query_rope, "with key_rope");
    Require(call_, "key_rope", more.key_rope, "with query_rope");
    AcceptDtypeOf(call_, "query_rope", more.query_rope, "query", in.query);
    AcceptDtypeOf(call_, "key_rope", more.key_rope, "query", in.query);
    inputs.more_query = layout_.View(call_, "query_rope", more.query_rope,
                                     in.head_num, samples_);
    const Shape features = {inputs.more_query.size(3)};
    AcceptShape(call_, "query_rope", more.query_rope,
                layout_.Sizes(RowSizes() + features));
    AcceptShape(call_, "key_rope", more.key_rope,
                layout_.Sizes(key_rows + features));
    inputs.more_key = ByHead(more.key_rope, key);
  }

  // For `pse_type` 2 and 3, `pse` holds the slopes by which ALiBi lowers
  // scores.
  void SetSlopes(Tensor slopes, const FusionOptions& more) {
    const Shape sizes = RowSizes().First(2);
    AcceptShape(call_, "pse", slopes, sizes.From(slopes.rank() == 1));
    inputs.slopes =
        Invoke(call_, "aten::neg", call_.Cast(slopes, kCardlessF32));
    options.roots_distances = more.pse_type == 3;
    options.query_offset = more.query_offset;
  }

  void SetBias(const FusionArguments& in, const FusionOptions& more) {
    AcceptRange(call_, "pse_type", more.pse_type, 0, 3);
    if (!in.pse) return;
    AcceptDtypes(call_, "pse", in.pse, kFloats);
    if (more.pse_type > 1) return SetSlopes(in.pse, more);
    const Shape scores = RowSizes() + Shape{inputs.key.size(2)};
    constexpr int64_t kCompressedRows = 1024;
    NotImplementedIf(
        call_,
        layout_.is_packed() ||
            (in.pse.rank() == 4 && in.pse.size(2) == kCompressedRows &&
             scores[2] > kCompressedRows),
        "a `pse` that is compressed to 1024 rows, or one for the layout TND");
    AcceptRank(call_, "pse", in.pse, 4);
    AcceptBroadcast(call_, "pse", in.pse, scores);
    inputs.bias = in.pse.Expand(scores);
    options.bias_scale = more.pse_type == 1 ? more.scale : 1;
  }

  // Without a mask the card hides no key, whatever `sparse_mode` says.
  Bands SetMask(const FusionArguments& in, const FusionOptions& more) {
    if (!in.atten_mask) return {};
    AcceptDtypes(call_, "atten_mask", in.atten_mask,
                 kBools | 1 << kCardlessU8 | 1 << kCardlessI8);
    if (!ReadsMask(in.sparse_mode)) {
      AcceptTriangle(call_, in.atten_mask, in.sparse_mode);
    } else if (layout_.is_packed()) {
      AcceptRank(call_, "atten_mask", in.atten_mask, 2);
      inputs.dropped =
          in.atten_mask.Expand(RowSizes().First(2) + in.atten_mask.sizes());
    } else {
      const Shape scores = RowSizes() + Shape{inputs.key.size(2)};
      // The first dimension of a 3-D mask could be the batch or the heads.
      call_.Check(in.atten_mask.rank() == 2 || in.atten_mask.rank() == 4,
                  "`atten_mask` has the shape ", in.atten_mask.sizes(),
                  ", but needs 2 or 4 dimensions");
      AcceptBroadcast(call_, "atten_mask", in.atten_mask, scores);
      inputs.dropped = in.atten_mask.Expand(scores);
    }
    return BandsOf(in.sparse_mode, more.before, more.after);
  }

  Tensor Prefixes(const FusionArguments& in) const {
    if (in.sparse_mode != kPrefix && in.sparse_mode != kCompressedPrefix)
      return {};
    if (!in.atten_mask) return {};
    call_.Check(in.prefix.size() == inputs.query.size(0), "`prefix` has ",
                in.prefix.size(), " lengths, but sparse_mode ", in.sparse_mode,
                " needs one for each of ", inputs.query.size(0), " samples");
    AcceptLengths(call_, "prefix", in.prefix, Lengths::kPadded,
                  in.prefix.size(), inputs.key.size(2));
    return Upload(call_, in.prefix);
  }

  Call call_;
  HeadLayout layout_;
  int64_t samples_ = 1;  // This is only used for a packed layout.
  bool has_statistics_by_sample_;
};

// Returns an int64 tensor of one element.
inline Tensor Int64Tensor(Call call, int64_t value) {
  return Fill<1 << kCardlessI64>(call, call.Temporary(kCardlessI64, {1}),
                                 value);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_FUSION_ATTENTION_H_
