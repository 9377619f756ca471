// The inputs and options of the attention engine, which computes
//   output = dropout(softmax(mask(scale * query @ key^T + bias))) @ value

#ifndef CARDLESS_OPS_LIB_ATTENTION_PROBLEM_H_
#define CARDLESS_OPS_LIB_ATTENTION_PROBLEM_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A causal or sliding-window mask. Query i attends to the keys in
// [i + shift - before, i + shift + after]. The shift is 0 unless `aligns_ends`
// is set, in which case it aligns the last query with the last key.
struct Band {
  static constexpr int64_t kEndless = INT32_MAX;

  bool operator==(const Band&) const = default;

  int64_t before = kEndless;
  int64_t after = kEndless;
  bool aligns_ends = false;
};

// A range of consecutive rows of a tensor.
struct Extent {
  int64_t first = 0;
  int64_t count = 0;
};

// Returns whether a sample's `rows` fit in a tensor of `room` rows, and fails
// the run if not. `what` names the rows in the message, as in " keys".
inline bool IsWithin(Run run, int64_t sample, const char* what, Extent rows,
                     int64_t room) {
  if (rows.first >= 0 && rows.count >= 0 && rows.count <= room - rows.first)
    return true;
  run.Fail(kCardlessRuntimeError, "sample ", sample, " has ", rows.count, what,
           " from row ", rows.first, ", but there is room for ", room);
  return false;
}

// Describes one sequence of the batch.
struct Sample {
  Extent queries;
  Extent keys;
  Band band;
  // The first `prefix` keys stay visible even if they lie after the band.
  int64_t prefix = 0;
  // The number of scores that one head has in all earlier samples.
  int64_t scores_before = 0;
};

struct AttentionOptions {
  double scale = 1;
  double bias_scale = 1;
  // A table of samples overrides this band.
  Band band;
  // Whether the samples are concatenated along the sequence dimension. Each
  // then indexes the masks and the bias from their top-left corner.
  bool is_packed = false;
  // Whether query @ key^T is rounded to fp16 before it is scaled.
  bool half_scores = false;
  double dropout = 0;
  // Whether ALiBi's `slopes` multiply the square root of the distance.
  bool roots_distances = false;
  // How far the first query lies after the first key, for those distances. The
  // default follows the band.
  std::optional<int64_t> query_offset;
  // The size of a block, for the block-sparse masks `blocks` and `selected`.
  int64_t queries_in_block = 1;
  int64_t keys_in_block = 1;
  // Whether the dequantization scales and offsets are paged like the keys.
  bool has_paged_scales = false;
};

// The parameters that turn a quantized integer x into (x + offset) * scale.
// Each is absent, or an fp32 tensor of [batch, heads, sequence, features].
template <typename T>
struct Dequantization {
  T scale = T();
  T offset = T();
};

// The tensors that attention reads. T is Tensor in a plan and Layout in a
// kernel. Query, key and value are [batch, heads, sequence, features] with any
// strides, and several query heads may share one key head (grouped-query
// attention). All other members are optional.
template <typename T>
struct AttentionInputs {
  T query;
  T key;
  T value;
  // Further features of the query and the key that are stored separately, such
  // as the rotary part in multi-head latent attention.
  T more_query;
  T more_key;
  // An additive bias of [batch, heads, queries, keys].
  T bias;
  // A byte mask with the shape of the bias. A nonzero byte hides the key.
  T dropped;
  // Attention sinks, as [heads] in the compute dtype. A sink is an extra score
  // that takes part in the softmax but has no value vector.
  T sink;
  // The table of samples, which holds the bytes of one Sample for each batch
  // element. Without it, every sequence has its full length.
  T samples;
  // The block table of a paged KV cache, as [batch, pages] of int32. Keys and
  // values are then [pages, heads, page size, features], and a sample's
  // sequence is the concatenation of its pages. Only the forward pass supports
  // this.
  T pages;
  // In the forward pass, keys and values may split their features into two
  // dimensions, [strips, width]. They may then be int8, and are dequantized
  // with these parameters one tile at a time.
  Dequantization<T> key_numbers;
  Dequantization<T> value_numbers;
  // The ALiBi slopes, as [heads] or [batch, heads] of fp32. Each score is
  // increased by the slope times the distance between its query and its key.
  T slopes;
  // A block-sparse mask, as [batch, heads, query blocks, key blocks] of bytes.
  // A zero byte hides the block.
  T blocks;
  // An alternative to `blocks` that lists the key blocks which each query
  // attends to, as [batch, heads, queries, count] of int32.
  T selected;
  // A mask like `dropped` that covers only the last keys of each sample. Its
  // shape is [batch, queries, queries].
  T dropped_last;
  // `seed` and `offset` each hold one int64, from which DropoutBits derives the
  // dropout mask. Alternatively, `kept` is an explicit mask with one bit for
  // each score.
  T seed;
  T offset;
  T kept;
};

// Gives a kernel the Sample of each batch element, whether or not the call has
// a table of samples.
class Samples {
 public:
  Samples(const AttentionOptions& options, const AttentionInputs<Layout>& in)
      : options_(options), in_(in) {}

  Sample operator[](int64_t i) const {
    if (in_.samples) return View<const Sample>(in_.samples.abi()).data()[i];
    const int64_t queries = in_.query.size(2);
    const int64_t keys = in_.key.size(2);
    return {.queries = {0, queries},
            .keys = {0, keys},
            .band = options_.band,
            .scores_before = i * queries * keys};
  }

  // Returns the greatest number of queries, or of keys, that any sample has.
  int64_t Most(Extent Sample::* rows) const {
    int64_t most = 0;
    for (int64_t i = 0; i < in_.query.size(0); ++i)
      most = std::max(most, ((*this)[i].*rows).count);
    return most;
  }

  // Returns about how many elements one head touches for this many queries:
  // their scores, and all the keys, which outweigh those while a model decodes.
  int64_t Cost(int64_t queries) const {
    return SaturatedProduct(Most(&Sample::keys), queries + in_.query.size(3));
  }

  // Fails the run and returns false if a sample is out of bounds. Lengths and
  // block tables may be on the device, where the plan could not check them.
  bool Check(Run run) const {
    for (int64_t i = 0; i < in_.query.size(0); ++i) {
      if (!Fits(run, i)) return false;
    }
    return true;
  }

 private:
  bool Fits(Run run, int64_t i) const {
    const auto check = [&](bool condition, const auto&... message) {
      if (!condition) run.Fail(kCardlessRuntimeError, "sample ", i, message...);
      return condition;
    };
    const Sample sample = (*this)[i];
    const int64_t page_size = in_.key.size(2);
    if (!IsWithin(run, i, " queries", sample.queries, in_.query.size(2)) ||
        !IsWithin(run, i, " keys", sample.keys,
                  in_.pages ? in_.pages.size(1) * page_size : page_size))
      return false;
    const auto end = [&](Extent rows) {
      return rows.count + (options_.is_packed ? 0 : rows.first);
    };
    for (const Layout mask : {in_.bias, in_.dropped}) {
      if (mask &&
          !check(end(sample.queries) <= mask.size(2) &&
                     end(sample.keys) <= mask.size(3),
                 " has ", end(sample.queries), " queries and ",
                 end(sample.keys), " keys, but its mask or bias has the shape ",
                 mask.sizes().From(2)))
        return false;
    }
    const int64_t scores =
        (sample.scores_before + sample.queries.count * sample.keys.count) *
        in_.query.size(1);
    if (in_.kept &&
        !check(scores <= 8 * in_.kept.numel(), " needs ", scores,
               " bits of the dropout mask, which has ", 8 * in_.kept.numel()))
      return false;
    for (int64_t at = 0;
         in_.pages && at * page_size < sample.keys.first + sample.keys.count;
         ++at) {
      const int32_t page = View<const int32_t>(in_.pages.abi()).row(i)[at];
      if (!check(page >= 0 && page < in_.key.size(0), " has the block ", page,
                 " in its table, but the cache has ", in_.key.size(0)))
        return false;
    }
    return true;
  }

  const AttentionOptions& options_;
  const AttentionInputs<Layout>& in_;
};

// Estimates the FLOPs of a forward pass. The lengths may be on the device, so
// it assumes that packed samples are equally long and that others are unpadded.
inline double AttentionFlops(const AttentionOptions& options,
                             const AttentionInputs<Tensor>& in) {
  const auto rows = [](Layout tensor) {
    const bool is_packed = tensor.stride(0) == 0 && tensor.size(0) > 1;
    return static_cast<double>(tensor.size(2)) /
           static_cast<double>(is_packed ? tensor.size(0) : 1);
  };
  const double queries = rows(in.query);
  double keys = in.pages
                    ? static_cast<double>(in.pages.size(1) * in.key.size(2))
                    : rows(in.key);
  if (options.band.after == 0) {
    const double triangle = std::min(queries, keys);
    keys = (options.band.aligns_ends ? keys : triangle) - triangle / 2;
  }
  const int64_t features =
      in.query.size(3) + in.value.sizes().From(3).Product();
  return 2 * queries * keys *
         static_cast<double>(in.query.size(0) * in.query.size(1) * features);
}

// Queues `kernel(run, options, inputs, layouts)`, where `layouts` points to one
// Layout for each of `uses`. `passes` is the kernel's FLOP count as a multiple
// of the forward pass's.
template <typename Kernel>
void LaunchAttention(Call call, const AttentionOptions& options,
                     const AttentionInputs<Tensor>& inputs, double passes,
                     Kernel kernel, auto... uses) {
  constexpr size_t kInputs = sizeof inputs / sizeof(Tensor);
  const auto unpack = [options, kernel](Run run, auto... tensors) {
    const std::array all = {Layout(tensors)...};
    std::array<Layout, kInputs> first;
    std::copy_n(all.begin(), kInputs, first.begin());
    const auto in = std::bit_cast<AttentionInputs<Layout>>(first);
    const auto is_empty = [](Layout use) { return !use || use.numel() == 0; };
    // Empty outputs may still have a huge batch size, so looping over the
    // samples could take forever.
    if (!in.samples && std::all_of(all.begin() + kInputs, all.end(), is_empty))
      return;
    if (Samples(options, in).Check(run))
      kernel(run, options, in, all.data() + kInputs);
  };
  const auto all = std::bit_cast<std::array<Tensor, kInputs>>(inputs);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    LaunchGemms(call, passes * AttentionFlops(options, inputs), unpack,
                Reads(all[kIndex])..., uses...);
  }(std::make_index_sequence<kInputs>());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_PROBLEM_H_
