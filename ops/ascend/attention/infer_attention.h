// The arguments of npu_fused_infer_attention_score. Its second version, and its
// forerunners for prompts and for decoding, take some of them by other names.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_INFER_ATTENTION_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_INFER_ATTENTION_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/ascend/attention/inference.h"
#include "ops/ascend/attention/sparse_mode.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
struct Named {
  const char* name = "";
  T value = {};
};

// How integers stand for keys, values or the output.
struct QuantArguments {
  Named<Tensor> scale;
  Named<Tensor> offset;
  Named<int64_t> mode;
};

struct InferArguments {
  Tensor query;
  Tensor key;
  Tensor value;
  const char* layout;
  Named<int64_t> heads;
  int64_t key_heads = 0;
  double scale = 1;
  Tensor pse;
  Tensor mask;
  int64_t mode = kMaskInBand;
  int64_t before = Band::kEndless;
  int64_t after = Band::kEndless;
  int64_t inner_precise = 0;
  Named<Value> query_lengths;  // Lists.
  Named<Value> key_lengths;
  Tensor block_table;
  int64_t block_size = 0;
  Tensor query_padding;
  Tensor key_padding;
  Tensor key_prefix;
  Tensor value_prefix;
  Value prefix_length;
  Tensor query_rope;
  Tensor key_rope;
  Tensor sink;
  QuantArguments of_both;  // Of the keys and of the values, stacked.
  QuantArguments of_key;
  QuantArguments of_value;
  QuantArguments of_output;
  bool wants_logsumexp = false;
  bool may_decode = true;  // One query for each sample takes other rules.
};

// The last keys of a sample are its queries, and the mask is of those alone.
inline constexpr int64_t kTreeMode = 9;

// The scales between the two products are for a query of int8.
inline void RefuseInnerScales(
    Call call, Tensor query, bool are_given,
    const char* names =
        "`dequant_scale1`, `quant_scale1` and `dequant_scale2`") {
  NotImplementedIf(call, query.dtype() == kCardlessI8, "a `query` of int8");
  call.Check(!are_given, names, " are only for a `query` of int8");
}

// The start of a kSizes, which sets `output` and `lse` to the shapes of
// InferOperands::Results(). It needs `heads`, the number of query heads.
inline constexpr char kInferShapes[] = R"(
inner, _, outer = input_layout.partition("_")
features = fixed(value.size(-1), value.size(2) if value.dim() == 5 else 0)
sizes = {"B": 1, **dict(zip(inner, query.shape))}
sizes.update(N=heads, D=features, H=features)
output = [sizes[letter] for letter in outer or inner]
lse = [*(sizes[letter] for letter in ("TN" if "T" in inner else "BNS")), 1]
)";
inline constexpr char kNumHeads[] = "heads = num_heads";

// What the results' shapes depend on.
class InferOperands {
 public:
  InferOperands(Call call, const InferArguments& a)
      : call_(call),
        a_(a),
        layout_(a.layout),
        key_heads_(AcceptHeads(call, a.heads.name, a.heads.value,
                               "num_key_value_heads", a.key_heads)) {
    AcceptDtypes(call, "query", a.query, kHalves);
    NotImplementedIf(call, a.value.dtype() == kCardlessI32,
                     "keys and values of int4");
    p_.inputs.query = OfQueries("query", a.query);
    p_.inputs.value = OfKeys("value", a.value);
  }

  // The output and the logsumexp, not yet written.
  std::array<Tensor, 2> Results() const {
    return {call_.Result(
                0, a_.of_output.scale.value ? kCardlessI8 : a_.query.dtype(),
                p_.OutputSizes(layout_.output())),
            call_.Result(
                1, kCardlessF32,
                a_.wants_logsumexp ? p_.StatisticSizes(layout_) : Shape{0})};
  }

 protected:
  List<int64_t> ListOf(Value list) const { return {call_, list.abi()}; }

  Tensor OfQueries(const char* name, Tensor tensor) const {
    return layout_.View(call_, name, tensor, a_.heads.value,
                        ListOf(a_.query_lengths.value).size());
  }

  // The layout of a cache goes by its rank.
  Tensor OfKeys(const char* name, Tensor tensor) const {
    if (!a_.block_table)
      return layout_.View(call_, name, tensor, key_heads_, p_.batch());
    AcceptRanks(call_, name, tensor, 3, 5);
    if (tensor.rank() < 5)
      return HeadLayout(tensor.rank() == 3 ? "BSH" : "BNSD")
          .View(call_, name, tensor, key_heads_);
    AcceptShape(call_, name, tensor,
                {tensor.size(0), key_heads_, tensor.size(2), tensor.size(3),
                 32 / SizeOf(tensor.dtype())});
    return StripsOfNz(tensor);
  }

  Call call_;
  const InferArguments& a_;
  HeadLayout layout_;
  int64_t key_heads_;
  Inference p_;
};

struct QuantizeAttention : Pointwise<3, Promote::kCommon, 1 << kCardlessF32> {
  static auto Apply(auto x, auto scale, auto offset) {
    return Min(Max(Round<kCardlessToEven>(x * scale + offset), -128), 127);
  }
};

class InferProblem : InferOperands {
 public:
  InferProblem(Call call, const InferArguments& a)
      : InferOperands(call, a),
        decodes_(a.may_decode && !layout_.is_packed() &&
                 p_.inputs.query.size(2) == 1) {
    AcceptRange(call, "inner_precise", a.inner_precise, 0, decodes_ ? 1 : 3);
    p_.options = {.scale = a.scale,
                  .is_packed = layout_.is_packed(),
                  // A bias makes the card take its precise path.
                  .half_scores = a.query.dtype() == kCardlessF16 &&
                                 a.inner_precise % 2 == 1 && !a.pse};
    SetOperands();
    SetLengths();
    SetPadding();
    SetDequantization();
    SetBias();
    SetMask();
    SetOutputScale();
  }

  std::array<Tensor, 2> Queue() const {
    const auto [result, logsumexp] = Results();
    const Tensor output = output_numbers_.scale
                              ? call_.Temporary(kCardlessF32, result.sizes())
                              : result;
    p_.Queue(call_, layout_.output(), output,
             a_.wants_logsumexp ? logsumexp : Tensor(),
             /*blind=*/__builtin_inf());
    if (output_numbers_.scale) {
      const Tensor by_head =
          layout_.output().View(call_, "a result", output, p_.heads());
      Map<QuantizeAttention>(
          call_,
          {by_head, output_numbers_.scale, Value(output_numbers_.offset).Or(0)},
          by_head);
      call_.Copy(result, output);
    }
    return {result, logsumexp};
  }

 private:
  enum Scales : uint8_t {
    kByChannel,
    kByToken,
    kByHead,
    kByHeadAndToken,
    kBySlot,
    kByHeadAndSlot,
    kByTokenGroup  // For float4.
  };

  void SetOperands() {
    AcceptRange(call_, "the head size of query", p_.inputs.query.size(3), 1,
                512);
    AcceptRange(call_, "the head size of value", FeaturesOf(p_.inputs.value), 1,
                512);
    call_.Check(a_.query_rope || p_.heads() / key_heads_ <= 64, "`",
                a_.heads.name,
                "` may be at most 64 times `num_key_value_heads`");
    if (a_.key.dtype() != kCardlessI8)
      AcceptDtypeOf(call_, "key", a_.key, "query", a_.query);
    AcceptDtypeOf(call_, "value", a_.value, "key", a_.key);
    if (a_.block_table) p_.SetPages(call_, "block_table", a_.block_table);
    p_.SetKeys(call_, "key", OfKeys("key", a_.key), "value", p_.inputs.value);
    if (a_.block_table) AcceptBlockSize();
    if (a_.key_prefix || a_.value_prefix) AddPrefix();

    if (a_.query_rope || a_.key_rope) {
      Require(call_, "query_rope", a_.query_rope, "with key_rope");
      Require(call_, "key_rope", a_.key_rope, "with query_rope");
      p_.SetRope(call_, "query_rope", OfQueries("query_rope", a_.query_rope),
                 "key_rope", OfKeys("key_rope", a_.key_rope));
    }

    AcceptDtypes(call_, "learnable_sink", a_.sink, kHalves);
    AcceptShape(call_, "learnable_sink", a_.sink, {p_.heads()});
    call_.Check(!a_.sink || layout_.is_packed(),
                "`learnable_sink` is only for layouts with T");
    p_.inputs.sink = call_.Cast(a_.sink, kCardlessF32);
  }

  void AcceptBlockSize() const {
    const bool is_flexible = layout_.is_packed() || a_.query_rope;
    const int64_t step =
        is_flexible || decodes_ ? 32 / SizeOf(a_.key.dtype()) : 128;
    const int64_t most = is_flexible ? 1024 : 512;
    const int64_t size = a_.block_size;
    call_.Check(size > 0 && size <= most && size % step == 0,
                "`block_size` is ", size, ", but here has to be a multiple of ",
                step, ", up to ", most);
    call_.Check(size == p_.inputs.key.size(2), "`block_size` is ", size,
                ", but the blocks of `key`, of shape ", a_.key.sizes(),
                ", have ", p_.inputs.key.size(2), " rows");
  }

  // For what the card has only with plain batches.
  void AcceptPlainBatch(const char* name) const {
    call_.Check(!a_.block_table && !layout_.is_packed() && !a_.query_rope, "`",
                name,
                "` is not accepted with `block_table`, `query_rope` or a "
                "layout with T");
  }

  // Puts the shared keys and values before each sample's own.
  void AddPrefix() {
    AcceptPlainBatch("key_shared_prefix");
    Require(call_, "key_shared_prefix", a_.key_prefix,
            "with value_shared_prefix");
    Require(call_, "value_shared_prefix", a_.value_prefix,
            "with key_shared_prefix");
    const int64_t most = OfKeys("key_shared_prefix", a_.key_prefix).size(2);
    const List<int64_t> given = ListOf(a_.prefix_length);
    AcceptRange(call_, "the length of actual_shared_prefix_len", given.size(),
                0, 1);
    const int64_t count = p_.keys.extra = given.size() == 0 ? most : given[0];
    AcceptRange(call_, "actual_shared_prefix_len", count, 0, most);
    const auto join = [&](const char* name, Tensor prefix, Tensor own) {
      AcceptDtypeOf(call_, name, prefix, "key", a_.key);
      prefix = OfKeys(name, prefix);
      AcceptRows(call_, name, prefix, {1, key_heads_, most}, own.size(3));
      const Tensor all = call_.Temporary(
          own.dtype(),
          {own.size(0), key_heads_, count + own.size(2), own.size(3)});
      call_.Copy(all.Narrow(2, 0, count), prefix.Narrow(2, 0, count));
      call_.Copy(all.Narrow(2, count, own.size(2)), own);
      return all;
    };
    p_.SetKeys(call_, "key",
               join("key_shared_prefix", a_.key_prefix, OfKeys("key", a_.key)),
               "value",
               join("value_shared_prefix", a_.value_prefix,
                    OfKeys("value", a_.value)));
  }

  void SetLengths() {
    const auto set = [&](Lengths& lengths, const Named<Value>& given,
                         bool are_totals, int64_t most) {
      const List<int64_t> list = ListOf(given.value);
      lengths.kind = are_totals ? Lengths::kTotals : Lengths::kPadded;
      call_.Check(!are_totals || list.size() >= p_.batch(), "`", given.name,
                  "` has ", list.size(), " totals, but needs one for each of ",
                  p_.batch(), " samples");
      AcceptLengths(call_, given.name, list, lengths.kind, p_.batch(), most);
      lengths.values = Upload(call_, list);
    };
    const bool is_packed = layout_.is_packed();
    if (!decodes_)
      set(p_.queries, a_.query_lengths, is_packed, p_.inputs.query.size(2));
    if (is_packed)
      Require(call_, a_.query_lengths.name, p_.queries.values,
              "for a layout with T");
    set(p_.keys, a_.key_lengths, is_packed && !a_.block_table,
        p_.keys.most - p_.keys.extra);
    if (a_.block_table)
      Require(call_, a_.key_lengths.name, p_.keys.values, "with block_table");
  }

  // It counts only where there are lengths.
  void SetPadding() {
    const auto set = [&](Lengths& lengths, const char* name, Tensor padding) {
      if (!padding) return;
      AcceptPlainBatch(name);
      call_.Check(!a_.key_prefix, "`", name,
                  "` is not accepted with `key_shared_prefix`");
      AcceptDtypes(call_, name, padding, kLongIndex);
      call_.Check(padding.numel() == 1, "`", name, "` has the shape ",
                  padding.sizes(), ", but needs one element");
      if (lengths.values) lengths.right_padding = padding;
    };
    set(p_.queries, "query_padding_size", a_.query_padding);
    set(p_.keys, "kv_padding_size", a_.key_padding);
    p_.keys.empties_overhang = decodes_;
  }

  void AcceptPair(const QuantArguments& q, DtypeSet dtypes) const {
    if (!q.offset.value && !q.scale.value) return;
    Require(call_, q.scale.name, q.scale.value, "with its offset");
    AcceptDtypes(call_, q.scale.name, q.scale.value, dtypes);
    AcceptDtypeOf(call_, q.offset.name, q.offset.value, q.scale.name,
                  q.scale.value);
    AcceptShape(call_, q.offset.name, q.offset.value, q.scale.value.sizes());
  }

  // The scale and the offset as floats of these sizes, broadcast to `target`.
  Dequantization<Tensor> Spread(const QuantArguments& q, const Shape& sizes,
                                const Shape& target) const {
    call_.Check(q.scale.value.numel() == sizes.Product(), "`", q.scale.name,
                "` has the shape ", q.scale.value.sizes(),
                ", but needs the elements of ", sizes);
    const auto spread = [&](Tensor tensor) {
      return tensor ? call_.Reshape(call_.Cast(tensor, kCardlessF32), sizes)
                          .Expand(target)
                    : tensor;
    };
    return {spread(q.scale.value), spread(q.offset.value)};
  }

  static Shape SizesByChannel(Layout scale, int64_t heads, int64_t features) {
    return scale.numel() == 1 ? Shape{1} : Shape{heads, 1, features};
  }

  // Of the keys for 0, and of the values for 1.
  QuantArguments Unstacked(int index) const {
    QuantArguments q = a_.of_both;
    call_.Check(
        q.scale.value.rank() > 0 && q.scale.value.size(0) == 2, "`",
        q.scale.name, "` has the shape ", q.scale.value.sizes(),
        ", but needs a first dimension of 2, for the keys and the values");
    AcceptRange(call_, q.mode.name, q.mode.value, kByChannel, kByToken);
    q.scale.value = q.scale.value.Narrow(0, index, 1);
    if (q.offset.value) q.offset.value = q.offset.value.Narrow(0, index, 1);
    return q;
  }

  Dequantization<Tensor> NumbersOf(const QuantArguments& q,
                                   Tensor stored) const {
    Require(call_, q.scale.name, q.scale.value, "for keys and values of int8");
    const int64_t mode = q.mode.value;
    AcceptRange(call_, q.mode.name, mode, kByChannel,
                !decodes_        ? kByToken
                : a_.block_table ? kByHeadAndSlot
                                 : kByHeadAndToken);
    Shape target = {p_.batch(), key_heads_, p_.keys.most, FeaturesOf(stored)};
    if (mode == kByChannel)
      return Spread(q, SizesByChannel(q.scale.value, key_heads_, target[3]),
                    target);
    if (mode == kByHead) return Spread(q, {key_heads_, 1, 1}, target);
    if (mode >= kBySlot) {
      target = stored.sizes().First(3) + Shape{target[3]};
    } else if (q.scale.value.rank() > 0) {
      target[2] = std::max(target[2], q.scale.value.size(-1));
    }
    return Spread(
        q,
        {target[0], mode == kByToken || mode == kBySlot ? 1 : key_heads_,
         target[2], 1},
        target);
  }

  void SetDequantization() {
    for (const QuantArguments* q : {&a_.of_both, &a_.of_key, &a_.of_value}) {
      AcceptPair(*q, kFloats);
      AcceptRange(call_, q->mode.name, q->mode.value, kByChannel,
                  kByTokenGroup);
      call_.Check(!q->scale.value || a_.key.dtype() == kCardlessI8, "`",
                  q->scale.name, "` is only for keys and values of int8");
    }
    if (a_.key.dtype() != kCardlessI8) return;
    call_.Check(
        a_.block_table || !layout_.is_packed(),
        "keys and values of int8 need `block_table` in a layout with T");
    const bool are_stacked = static_cast<bool>(a_.of_both.scale.value);
    call_.Check(
        !are_stacked || (!a_.of_key.scale.value && !a_.of_value.scale.value),
        "`", a_.of_both.scale.name, "` is not accepted with `",
        a_.of_key.scale.name, "` or `", a_.of_value.scale.name, "`");
    const QuantArguments key = are_stacked ? Unstacked(0) : a_.of_key;
    const QuantArguments value = are_stacked ? Unstacked(1) : a_.of_value;
    call_.Check(
        key.mode.value == value.mode.value ||
            (key.mode.value == kByChannel && value.mode.value == kByToken),
        "`", key.mode.name, "` and `", value.mode.name,
        "` have to be equal, or 0 and 1");
    call_.Check(!key.offset.value == !value.offset.value, "`", key.offset.name,
                "` and `", value.offset.name, "` have to be given together");
    p_.inputs.key_numbers = NumbersOf(key, p_.inputs.key);
    p_.inputs.value_numbers = NumbersOf(value, p_.inputs.value);
    p_.options.has_paged_scales = key.mode.value >= kBySlot;
  }

  void SetOutputScale() {
    const QuantArguments& q = a_.of_output;
    AcceptPair(
        q, kWideFloats |
               (a_.query.dtype() == kCardlessBF16 ? 1 << kCardlessBF16 : 0));
    if (!q.scale.value) return;
    const Shape sizes =
        SizesByChannel(q.scale.value, p_.heads(), FeaturesOf(p_.inputs.value));
    output_numbers_ = Spread(q, sizes, sizes);
  }

  // Its rows and columns may be padded. Where only the lengths tell how many
  // are needed, the engine checks.
  Tensor Covering(const char* name, Tensor tensor) const {
    const Shape plane = {p_.inputs.query.size(2),
                         a_.block_table ? 0 : p_.keys.most};
    call_.Check(layout_.is_packed() || (tensor.size(-2) >= plane[0] &&
                                        tensor.size(-1) >= plane[1]),
                "`", name, "` has the shape ", tensor.sizes(),
                ", which does not cover ", plane[0], " queries and ",
                p_.keys.most, " keys");
    return p_.OverScores(call_, name, tensor);
  }

  void SetBias() {
    if (!a_.pse) return;
    call_.Check(
        !layout_.is_packed() && !a_.query_rope,
        "`pse_shift` is not accepted with `query_rope` or a layout with T");
    AcceptDtypeOf(call_, "pse_shift", a_.pse, "query", a_.query);
    AcceptRank(call_, "pse_shift", a_.pse, 4);
    p_.inputs.bias = Covering("pse_shift", a_.pse);
  }

  void SetMask() {
    const bool has_modes = !decodes_ || a_.query_rope;
    call_.Check(a_.mask || a_.mode == kMaskInBand || !has_modes,
                "`atten_mask` is None, but is needed for sparse_mode ",
                a_.mode);
    if (!a_.mask) return;
    AcceptDtypes(call_, "atten_mask", a_.mask,
                 kBools | 1 << kCardlessU8 | 1 << kCardlessI8);
    if (a_.mode == kTreeMode) return SetTree();
    if (ReadsMask(a_.mode)) {
      AcceptRanks(call_, "atten_mask", a_.mask, 2, 4);
      // Each of these starts with the batch.
      Tensor mask =
          decodes_ && a_.mask.rank() == 2 ? a_.mask.Unsqueeze(1) : a_.mask;
      if (mask.rank() == 3) mask = mask.Unsqueeze(1);
      p_.inputs.dropped = Covering("atten_mask", mask);
      if (decodes_ || p_.queries.right_padding || p_.keys.right_padding) return;
    } else {
      AcceptTriangle(call_, a_.mask, a_.mode);
    }
    if (has_modes)
      p_.options.band = BandsOf(a_.mode, a_.before, a_.after).usual;
  }

  void SetTree() {
    if (!layout_.is_packed()) {
      const int64_t queries = p_.inputs.query.size(2);
      AcceptShape(call_, "atten_mask", a_.mask, {p_.batch(), queries, queries});
      p_.inputs.dropped_last = a_.mask;
      return;
    }
    // The samples' squares lie one after another.
    const List<int64_t> totals = ListOf(a_.query_lengths.value);
    int64_t most = 0;
    int64_t elements = 0;
    for (int i = 0; i < totals.size(); ++i) {
      most = std::max(most, LengthOf(totals, i));
      elements += LengthOf(totals, i) * LengthOf(totals, i);
    }
    AcceptShape(call_, "atten_mask", a_.mask, {elements});
    const Tensor squares = p_.inputs.dropped_last =
        call_.Temporary(a_.mask.dtype(), {p_.batch(), most, most});
    int64_t first = 0;
    for (int i = 0; i < totals.size(); ++i) {
      const int64_t side = LengthOf(totals, i);
      if (side == 0) continue;
      call_.Copy(squares.Narrow(0, i, 1).Narrow(1, 0, side).Narrow(2, 0, side),
                 a_.mask.Narrow(0, first, side * side).Split(0, side));
      first += side * side;
    }
  }

  bool decodes_;
  Dequantization<Tensor> output_numbers_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_INFER_ATTENTION_H_
