// What the attention engine computes:
//   output = dropout(softmax(mask(scale query key' + bias))) value

#ifndef CARDLESS_OPS_LIB_ATTENTION_PROBLEM_H_
#define CARDLESS_OPS_LIB_ATTENTION_PROBLEM_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Query i sees the keys from i + shift - before to i + shift + after. The shift
// is 0, or aligns the last query with the last key.
struct Band {
  static constexpr int64_t kEndless = INT32_MAX;

  bool operator==(const Band&) const = default;

  int64_t before = kEndless;
  int64_t after = kEndless;
  bool aligns_ends = false;
};

// Some rows of a tensor.
struct Extent {
  int64_t first = 0;
  int64_t count = 0;
};

// Reports a sample whose `what`, such as " keys", do not fit.
inline bool IsWithin(Run run, int64_t sample, const char* what, Extent rows,
                     int64_t room) {
  if (rows.first >= 0 && rows.count >= 0 && rows.count <= room - rows.first)
    return true;
  run.Fail(kCardlessRuntimeError, "sample ", sample, " has ", rows.count, what,
           " from row ", rows.first, ", but there is room for ", room);
  return false;
}

// One member of the batch.
struct Sample {
  Extent queries;
  Extent keys;
  Band band;
  int64_t prefix = 0;         // So many keys are seen even after the band.
  int64_t scores_before = 0;  // Of one head, in the earlier samples.
};

struct AttentionOptions {
  double scale = 1;
  double bias_scale = 1;
  Band band;  // Unless there is a table of samples.
  // The samples lie one after another, and share their masks from the corner
  // on.
  bool is_packed = false;
  // Rounds the products of queries and keys to half, before they are scaled.
  bool half_scores = false;
  double dropout = 0;
  bool roots_distances = false;  // For `slopes`.
  int64_t queries_in_block = 1;  // For `blocks` and `selected`.
  int64_t keys_in_block = 1;
  bool has_paged_scales = false;  // The pages hold each Dequantization too.
};

// An integer x stands for (x + offset) scale. Each is absent, or [batch, heads,
// sequence, features] of F32.
template <typename T>
struct Dequantization {
  T scale = T();
  T offset = T();
};

// Tensors in a plan, and Layouts in a kernel. The first three are [batch,
// heads, sequence, features], in any layout; several heads of queries may share
// one of keys. The others may be absent.
template <typename T>
struct AttentionInputs {
  T query;
  T key;
  T value;
  // More features of the first two, which are stored apart.
  T more_query;
  T more_key;
  T bias;     // [batch, heads, queries, keys]
  T dropped;  // Likewise, of bytes. Nonzero hides the key.
  T sink;     // [heads] of the lane type: a score that takes weight, but has no
              // value.
  // A Sample for each, as bytes. Without, all of each sequence counts.
  T samples;
  // [batch, pages] of I32, forward only. Keys and values are then [pages,
  // heads, page size, features], and a sample's are those of its pages in turn.
  T pages;
  // Forward only, keys and values may have their features in two dimensions,
  // [strips, width]. They may then be I8, and are unpacked a tile at a time.
  Dequantization<T> key_numbers;
  Dequantization<T> value_numbers;
  // ALiBi: [heads] of F32. A score gains so much for each step between its
  // query and its key.
  T slopes;
  // [batch, heads, blocks of queries, blocks of keys] of bytes. Zero hides one.
  T blocks;
  // Or else [batch, heads, queries, count] of I32: the blocks that each sees.
  T selected;
  // [batch, queries, queries]: as `dropped`, for the last keys of a sample.
  T dropped_last;
  // One I64 each, for DropoutBits. Or else `kept` has a bit for each score.
  T seed;
  T offset;
  T kept;
};

// What a kernel reads of the table of samples.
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

  // Of any one sample.
  int64_t Most(Extent Sample::* rows) const {
    int64_t most = 0;
    for (int64_t i = 0; i < in_.query.size(0); ++i)
      most = std::max(most, ((*this)[i].*rows).count);
    return most;
  }

  // Lengths and pages may come from the device, where no plan has seen them.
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

// Of a forward pass. Lengths may be on the device, so this takes packed samples
// to be equally long, and the others to be full.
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

// Queues `kernel(run, options, inputs, views of the uses)`, which multiplies as
// much as so many forward `passes`.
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
    // Samples with no rows may be countless.
    if (!in.samples && std::all_of(all.begin() + kInputs, all.end(), is_empty))
      return;
    if (Samples(options, in).Check(run))
      kernel(run, options, in, all.data() + kInputs);
  };
  const auto all = std::bit_cast<std::array<Tensor, kInputs>>(inputs);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    LaunchProducts(call, passes * AttentionFlops(options, inputs), unpack,
                   Reads(all[kIndex])..., uses...);
  }(std::make_index_sequence<kInputs>());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_PROBLEM_H_
