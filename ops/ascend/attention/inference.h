// The code that the vendor's operators for inference and for sparse attention
// share, once each has interpreted its own arguments.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_INFERENCE_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_INFERENCE_H_

#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/layouts.h"
#include "ops/ascend/attention/samples.h"
#include "ops/lib/attention/forward.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// These operators accumulate in fp32, so they cannot take float64.
inline constexpr DtypeSet kInferenceDtypes = kHalves | 1 << kCardlessF32;

// Checks the numbers of heads, and returns that of the keys. A `key_heads` of 0
// means as many as the query has.
inline int64_t AcceptHeads(Call call, const char* name, int64_t heads,
                           const char* key_name, int64_t key_heads) {
  AcceptHeadExtent(call, name, heads);
  call.Check(key_heads == 0 || (key_heads > 0 && heads % key_heads == 0), "`",
             key_name, "` is ", key_heads, ", but has to divide `", name, "`, ",
             heads);
  return key_heads == 0 ? heads : key_heads;
}

// Returns the head size of a view by heads. A view of an NZ cache splits it
// into two dimensions, [strips, width].
inline int64_t FeaturesOf(Layout tensor) {
  return tensor.sizes().From(3).Product();
}

// Returns the view by heads of a cache in the card's tiled NZ format, which is
// [pages, heads, strips, page size, width].
inline Tensor StripsOfNz(Call call, const char* name, Tensor cache) {
  // The engine unpacks no other dtype from strips.
  AcceptDtypes(call, name, cache, kHalves | 1 << kCardlessI8);
  return cache.Arrange({0, 1, 3, 2, 4});
}

// Checks that a view by heads has the leading sizes `rows`, and the head size
// `features`.
inline void AcceptRows(Call call, const char* name, Layout tensor,
                       const Shape& rows, int64_t features) {
  const Shape sizes = tensor.sizes().First(3) + Shape{FeaturesOf(tensor)};
  call.Check(sizes == rows + Shape{features}, "`", name,
             "` has [batch or blocks, heads, sequence, head size] of ", sizes,
             ", but needs ", rows + Shape{features});
}

// An attention problem that an operator fills in step by step, and then queues.
struct Inference {
  int64_t batch() const { return inputs.query.size(0); }
  int64_t heads() const { return inputs.query.size(1); }
  Shape RowSizes() const { return inputs.query.sizes().First(3); }
  Shape OutputSizes(HeadLayout layout) const {
    return layout.Sizes(RowSizes() + Shape{FeaturesOf(inputs.value)});
  }
  Shape StatisticSizes(HeadLayout layout) const {
    return layout.statistics().Sizes(RowSizes() + Shape{1});
  }

  // Takes views by heads. After SetPages(), they are views of paged caches.
  void SetKeys(Call call, const char* key_name, Tensor key,
               const char* value_name, Tensor value) {
    const Shape rows = {inputs.pages ? key.size(0) : batch(), key.size(1),
                        key.size(2)};
    AcceptRows(call, key_name, key, rows, inputs.query.size(3));
    AcceptRows(call, value_name, value, rows, FeaturesOf(value));
    const auto unpackable = [](Tensor tensor) {
      return tensor.dtype() == kCardlessI8 && tensor.rank() == 4
                 ? tensor.Unsqueeze(3)
                 : tensor;
    };
    inputs.key = unpackable(key);
    inputs.value = unpackable(value);
    keys.most = key.size(2) * (inputs.pages ? inputs.pages.size(1) : 1);
  }

  // Adds the rotary part of the features, which multi-head latent attention
  // stores separately.
  void SetRope(Call call, const char* query_name, Tensor query,
               const char* key_name, Tensor key) {
    AcceptDtypeOf(call, query_name, query, "query", inputs.query);
    AcceptDtypeOf(call, key_name, key, "query", inputs.query);
    AcceptRows(call, query_name, query, RowSizes(), query.size(3));
    AcceptRows(call, key_name, key, inputs.key.sizes().First(3), query.size(3));
    inputs.more_query = query;
    inputs.more_key = key;
  }

  void SetPages(Call call, const char* name, Tensor table) {
    AcceptDtypes(call, name, table, kIntIndex);
    AcceptRank(call, name, table, 2);
    call.Check(table.size(0) >= batch(), "`", name, "` has ", table.size(0),
               " rows, but needs one for each of ", batch(), " samples");
    inputs.pages = table;
  }

  // Broadcasts a mask or a bias to the batch and the heads.
  Tensor OverScores(Call call, const char* name, Tensor tensor) const {
    const Shape outer = RowSizes().First(2);
    for (int dim = 2 - tensor.rank(); dim < 0; ++dim) {
      call.Check(
          tensor.size(dim - 2) == 1 || tensor.size(dim - 2) == outer[dim], "`",
          name, "` has the shape ", tensor.sizes(), ", which does not fit ",
          batch(), " samples of ", heads(), " heads");
    }
    return tensor.Expand(outer + Shape{tensor.size(-2), tensor.size(-1)});
  }

  Tensor Table(Call call) const {
    Lengths rows = queries;
    rows.most = GroupHeads(inputs.query).size(2);
    return SampleTable(call, batch(), rows, keys).Finish({options.band});
  }

  // Writes every element of `output` and `statistics`. A query that attends to
  // no key, or belongs to no sample, gets zeros.
  void Queue(Call call, HeadLayout layout, Tensor output,
             SoftmaxStatistics<Tensor> statistics) const {
    const auto cleared = [&](HeadLayout as, Tensor tensor) {
      if (tensor) Fill<kFloats>(call, tensor, 0);
      return GroupHeads(as.View(call, "a result", tensor, heads(), batch()));
    };
    AttentionInputs<Tensor> in = inputs;
    for (Tensor* tensor : {&in.query, &in.more_query, &in.bias, &in.dropped})
      *tensor = GroupHeads(*tensor);
    in.samples = Table(call);
    Attend<1 << kCardlessF32>(
        call, options, in, cleared(layout, output),
        {cleared(layout.statistics(), statistics.maxima),
         cleared(layout.statistics(), statistics.totals)});
  }

  // Also writes `logsumexp` if it is present. A query that attends to no key
  // gets the value `without_keys` there.
  void Queue(Call call, HeadLayout layout, Tensor output, Tensor logsumexp,
             double without_keys) const {
    if (!logsumexp) return Queue(call, layout, output, {});
    const Tensor maxima = call.Temporary(kCardlessF32, logsumexp.sizes());
    const Tensor totals = call.Temporary(kCardlessF32, logsumexp.sizes());
    Queue(call, layout, output, {maxima, totals});
    Map<LogSumExp>(call, {maxima, totals, without_keys}, logsumexp);
  }

  AttentionOptions options;
  AttentionInputs<Tensor> inputs;
  Lengths queries;
  Lengths keys;

 private:
  // When decoding, this presents the query heads that share a key head as the
  // queries of a single head, so that the keys are read only once.
  Tensor GroupHeads(Tensor tensor) const {
    const bool can_group = inputs.query.size(2) == 1 && !queries.values &&
                           options.band == Band() && !inputs.sink &&
                           !inputs.slopes && !inputs.blocks &&
                           !inputs.selected && !inputs.dropped_last;
    if (!tensor || !can_group) return tensor;
    return tensor.Split(1, inputs.key.size(1)).Arrange({0, 1, 2, 4});
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_INFERENCE_H_
