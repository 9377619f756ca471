#ifndef CARDLESS_OPS_ASCEND_ATTENTION_FUSION_ATTENTION_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_FUSION_ATTENTION_H_

#include <cstdint>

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

// What npu_fusion_attention, its later versions and their backwards all take.
struct FusionArguments {
  Tensor query;
  Tensor key;
  Tensor value;
  int64_t heads;
  Text layout;
  Tensor pse;
  Tensor padding_mask;
  Tensor mask;
  double scale;
  double keep_prob;
  int64_t before;
  int64_t after;
  int64_t inner_precise;
  List<int64_t> prefix;
  Value query_totals;  // A list or a tensor.
  Value key_totals;
  int64_t mode;
  Text softmax_layout;
  Tensor sink;
  Tensor query_rope;
  Tensor key_rope;
  int64_t pse_type = 1;
};

// Those arguments, checked and as the engine has them.
class FusionProblem {
 public:
  FusionProblem(Call call, const FusionArguments& a)
      : call_(call), layout_(LayoutOf(a.layout)) {
    AcceptRange(call, "head_num", a.heads, 1, 256);
    AcceptRange(call, "inner_precise", a.inner_precise, 0, 2);
    call.Check(a.keep_prob > 0 && a.keep_prob <= 1, "`keep_prob` is ",
               a.keep_prob, ", but has to be in (0, 1]");
    call.Check(!a.padding_mask,
               "`padding_mask` is reserved, and has to be None");
    call.Check(a.softmax_layout == "" ||
                   (a.softmax_layout == "TND" && layout_.is_packed()),
               "`softmax_layout` is '", a.softmax_layout,
               "', but only '' is accepted, or 'TND' if input_layout is");
    AcceptValues(call, "sparse_mode", a.mode,
                 layout_.is_packed() ? Shape{0, 1, 2, 3, 4, 6, 7, 8}
                                     : Shape{0, 1, 2, 3, 4, 5, 6});
    options = {.scale = a.scale,
               .is_packed = layout_.is_packed(),
               .dropout = 1 - a.keep_prob};
    has_statistics_by_sample_ = layout_.is_packed() && a.softmax_layout == "";

    const Tensor query_totals =
        Totals("actual_seq_qlen", a.query_totals, a.query);
    const Tensor key_totals = Totals("actual_seq_kvlen", a.key_totals, a.key);
    if (layout_.is_packed()) {
      call.Check(query_totals.size(0) == key_totals.size(0),
                 "`actual_seq_qlen` has ", query_totals.size(0),
                 " totals, but `actual_seq_kvlen` has ", key_totals.size(0));
      samples_ = query_totals.size(0);
    }
    SetOperands(a);
    SetBias(a);
    const Bands bands = SetMask(a);
    const Tensor prefixes = Prefixes(a);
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

  // Views of a tensor with the heads of `like`, and of a statistic.
  Tensor ByHead(Tensor tensor, Tensor like) const {
    return layout_.View(call_, "a result", tensor, like.size(1), samples_);
  }
  Tensor StatisticByHead(Tensor tensor) const {
    return layout_.statistics().View(call_, "a statistic", tensor,
                                     inputs.query.size(1), samples_);
  }

  // For the engine to write. Packed rows may belong to no sample.
  Tensor Result(int index, Dtype dtype, const Shape& sizes) const {
    const Tensor result = call_.Result(index, dtype, sizes);
    return layout_.is_packed() ? Fill<kFloats>(call_, result, 0) : result;
  }

  // To the card's order of a statistic, or back.
  Tensor Reorder(Tensor statistic, bool to_card) const {
    if (!has_statistics_by_sample_) return statistic;
    return ReorderPacked(call_, statistic, inputs.samples, to_card);
  }

  AttentionInputs<Tensor> inputs;
  AttentionOptions options;

 private:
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

  Tensor Totals(const char* name, Value given, Tensor rows) const {
    const Tensor tensor = call_.TensorOf(given);
    AcceptDtypes(call_, name, tensor, kAnyIndex);
    const List<int64_t> list(call_, tensor ? Value().abi() : given.abi());
    const Tensor totals = tensor ? Upload(call_, tensor) : Upload(call_, list);
    call_.Check(!totals || layout_.is_packed(), "`", name,
                "` is only for the layout TND");
    if (!layout_.is_packed()) return totals;
    Require(call_, name, totals, "for the layout TND");
    if (rows.rank() > 0)
      AcceptLengths(call_, name, list, Lengths::kTotals, list.size(),
                    rows.size(0));
    return totals;
  }

  void SetOperands(const FusionArguments& a) {
    AcceptDtypes(call_, "query", a.query, kFloats);
    AcceptDtypeOf(call_, "key", a.key, "query", a.query);
    AcceptDtypeOf(call_, "value", a.value, "query", a.query);
    const Tensor query = inputs.query =
        layout_.View(call_, "query", a.query, a.heads, samples_);
    AcceptRange(call_, "the head size of query", query.size(3), 1, 768);
    const int64_t key_heads = layout_.HeadsOf(a.key, query.size(3));
    call_.Check(key_heads > 0 && a.heads % key_heads == 0, "`key` has ",
                key_heads, " heads, but `head_num`, ", a.heads,
                ", has to be a multiple of that");
    const Tensor key = inputs.key =
        layout_.View(call_, "key", a.key, key_heads, samples_);
    const Tensor value = inputs.value =
        layout_.View(call_, "value", a.value, key_heads, samples_);
    const Shape key_rows = {query.size(0), key_heads, key.size(2)};
    AcceptShape(call_, "key", a.key,
                layout_.Sizes(key_rows + Shape{query.size(3)}));
    AcceptShape(call_, "value", a.value,
                layout_.Sizes(key_rows + Shape{value.size(3)}));
    AcceptRange(call_, "the head size of value", value.size(3), 1,
                query.size(3));

    AcceptDtypes(call_, "sink", a.sink, kWideFloats);
    AcceptShape(call_, "sink", a.sink, {a.heads});
    inputs.sink = call_.Cast(a.sink, type());

    if (!a.query_rope && !a.key_rope) return;
    Require(call_, "query_rope", a.query_rope, "with key_rope");
    Require(call_, "key_rope", a.key_rope, "with query_rope");
    AcceptDtypeOf(call_, "query_rope", a.query_rope, "query", a.query);
    AcceptDtypeOf(call_, "key_rope", a.key_rope, "query", a.query);
    inputs.more_query =
        layout_.View(call_, "query_rope", a.query_rope, a.heads, samples_);
    const Shape features = {inputs.more_query.size(3)};
    AcceptShape(call_, "query_rope", a.query_rope,
                layout_.Sizes(RowSizes() + features));
    AcceptShape(call_, "key_rope", a.key_rope,
                layout_.Sizes(key_rows + features));
    inputs.more_key = ByHead(a.key_rope, key);
  }

  void SetBias(const FusionArguments& a) {
    AcceptRange(call_, "pse_type", a.pse_type, 0, 3);
    if (!a.pse) return;
    NotImplementedIf(call_, a.pse_type > 1,
                     "`pse_type` 2 and 3, which generate ALiBi");
    AcceptDtypeOf(call_, "pse", a.pse, "query", a.query);
    const Shape scores = RowSizes() + Shape{inputs.key.size(2)};
    constexpr int64_t kCompressedRows = 1024;
    NotImplementedIf(
        call_,
        layout_.is_packed() ||
            (a.pse.rank() == 4 && a.pse.size(2) == kCompressedRows &&
             scores[2] > kCompressedRows),
        "a `pse` that is compressed to 1024 rows, or one for the layout TND");
    const Shape one_row = {scores[0], scores[1], 1, scores[3]};
    const Shape one_sample = Shape{1} + scores.From(1);
    call_.Check(a.pse.sizes() == scores || a.pse.sizes() == one_row ||
                    a.pse.sizes() == one_sample,
                "`pse` has the shape ", a.pse.sizes(), ", but needs ", scores,
                ", ", one_row, " or ", one_sample);
    inputs.bias = a.pse.Expand(scores);
    options.bias_scale = a.pse_type == 1 ? a.scale : 1;
  }

  // Without a mask nothing is hidden, whatever the mode.
  Bands SetMask(const FusionArguments& a) {
    if (!a.mask) return {};
    AcceptDtypes(call_, "atten_mask", a.mask, kBools | 1 << kCardlessU8);
    if (!ReadsMask(a.mode)) {
      AcceptTriangle(call_, a.mask, a.mode);
    } else if (layout_.is_packed()) {
      AcceptRank(call_, "atten_mask", a.mask, 2);
      inputs.dropped = a.mask.Expand(RowSizes().First(2) + a.mask.sizes());
    } else {
      const Shape plane = {inputs.query.size(2), inputs.key.size(2)};
      const Shape outer = RowSizes().First(2);
      const Shape sizes = a.mask.sizes();
      call_.Check(sizes == plane || sizes == Shape{1, 1} + plane ||
                      sizes == Shape{outer[0], 1} + plane ||
                      sizes == outer + plane,
                  "`atten_mask` has the shape ", sizes, ", but needs ", plane,
                  ", ", Shape{1, 1} + plane, ", ", Shape{outer[0], 1} + plane,
                  " or ", outer + plane);
      inputs.dropped = a.mask.Expand(outer + plane);
    }
    return BandsOf(a.mode, a.before, a.after);
  }

  Tensor Prefixes(const FusionArguments& a) const {
    if (a.mode != kPrefix && a.mode != kCompressedPrefix) {
      call_.Check(a.prefix.size() == 0,
                  "`prefix` is only for sparse_mode 5 and 6");
      return {};
    }
    if (!a.mask) return {};
    call_.Check(a.prefix.size() == inputs.query.size(0), "`prefix` has ",
                a.prefix.size(), " lengths, but sparse_mode ", a.mode,
                " needs one for each of ", inputs.query.size(0), " samples");
    AcceptLengths(call_, "prefix", a.prefix, Lengths::kPadded, a.prefix.size(),
                  inputs.key.size(2));
    return Upload(call_, a.prefix);
  }

  Call call_;
  HeadLayout layout_;
  int64_t samples_ = 1;  // If they are packed.
  bool has_statistics_by_sample_;
};

// Where a piece of a long sequence starts matters only to a generated ALiBi.
inline void RefuseStarts(Call call, List<int64_t> query_start,
                         List<int64_t> key_start) {
  for (const List<int64_t>& start : {query_start, key_start}) {
    NotImplementedIf(call,
                     start.size() > 1 || (start.size() == 1 && start[0] != 0),
                     "`q_start_idx` and `kv_start_idx`");
  }
}

inline Tensor Word(Call call, int64_t value) {
  return Fill<1 << kCardlessI64>(call, call.Temporary(kCardlessI64, {1}),
                                 value);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_FUSION_ATTENTION_H_
