// Builds the attention engine's table of samples from the vendor's arguments
// for sequence lengths.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_SAMPLES_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_SAMPLES_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/attention/problem.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Copies a list argument to an int64 vector on the device. An empty list gives
// an absent tensor.
inline Tensor Upload(Call call, List<int64_t> list) {
  constexpr int kChunk = 128;
  if (list.size() == 0) return {};
  const Tensor vector = call.Temporary(kCardlessI64, {list.size()});
  for (int first = 0; first < list.size(); first += kChunk) {
    const int count = std::min(kChunk, list.size() - first);
    std::array<int64_t, kChunk> chunk = {};
    for (int i = 0; i < count; ++i) chunk[i] = list[first + i];
    Launch(
        call,
        [chunk](Run, View<int64_t> to) {
          std::copy_n(chunk.begin(), to.size(0), to.data());
        },
        Writes(vector.Narrow(0, first, count)));
  }
  return vector;
}

// Does the same for a tensor of integers, which may be on the host.
inline Tensor Upload(Call call, Tensor tensor) {
  if (!tensor || tensor.numel() == 0) return {};
  return call.Flatten(
      call.Copy(call.Temporary(kCardlessI64, tensor.sizes()), tensor));
}

// Describes which rows of the queries, or of the keys, belong to each sample.
struct Lengths {
  enum Kind : uint8_t {
    // The values are lengths, or one length for all. Each sample starts at row
    // 0 of its own batch element.
    kPadded,
    // The values are lengths, and each sample starts where the last one ended.
    kPacked,
    // The values are cumulative lengths. Trailing zeros are empty samples.
    kTotals,
  };

  // The result of Upload(). If it is absent, each sample has `most` rows.
  Tensor values;
  Kind kind = kPadded;
  int64_t most = 0;
  // If present, this int64 scalar makes the samples right-aligned: they end
  // that many rows before `most`.
  Tensor right_padding;
  // Whether a right-aligned sample that would start before row 0 is empty,
  // instead of an error.
  bool empties_overhang = false;
  // The rows of a shared prefix, which each sample has besides its own.
  int64_t extra = 0;
};

// Checks a list of lengths at the call. The engine checks them too, but its
// error only arrives at the next synchronization.
inline void AcceptLengths(Call call, const char* name, List<int64_t> list,
                          Lengths::Kind kind, int64_t samples, int64_t most) {
  call.Check(list.size() <= 1 || list.size() >= samples, "`", name, "` has ",
             list.size(), " lengths, but needs one, or one for each of ",
             samples, " samples");
  int used = static_cast<int>(std::min<int64_t>(list.size(), samples));
  while (kind == Lengths::kTotals && used > 0 && list[used - 1] == 0) --used;
  for (int i = 0; i < used; ++i) {
    call.Check(list[i] >= 0 && list[i] <= most, "`", name, "` has ", list[i],
               ", but only 0 to ", most, " are accepted");
    call.Check(kind != Lengths::kTotals || i == 0 || list[i] >= list[i - 1],
               "`", name,
               "` needs running totals, such as [2, 5, 9] for the lengths 2, 3 "
               "and 4, but is ",
               list);
  }
}

// Returns the length of sample i, from cumulative lengths that were checked.
inline int64_t LengthOf(List<int64_t> totals, int i) {
  return i == 0 || totals[i] == 0 ? totals[i] : totals[i] - totals[i - 1];
}

// The attention windows of a batch. A sequence that was split between devices
// is the first or the last sample, and has the window `of_cut`.
struct Bands {
  enum Cut : uint8_t { kNone, kFirst, kLast };

  Band usual;
  Cut cut = kNone;  // Samples without queries do not count.
  Band of_cut;
};

// Fills the table on the device, since the lengths may only be known there.
class SampleTable {
 public:
  SampleTable(Call call, int64_t samples, const Lengths& queries,
              const Lengths& keys)
      : call_(call),
        table_(call.Temporary(kCardlessU8, {samples, sizeof(Sample)})) {
    Launch(
        call,
        [](Run, View<Sample> table) {
          std::fill_n(table.data(), table.size(0), Sample());
        },
        Writes(table_));
    SetRows(&Sample::queries, queries);
    SetRows(&Sample::keys, keys);
  }

  // Returns the table. If `prefixes` is present, it comes from Upload() and has
  // one prefix length for each sample.
  Tensor Finish(const Bands& bands, Tensor prefixes = {}) const {
    const auto kernel = [bands](Run, View<Sample> table,
                                View<const int64_t> prefixes) {
      Sample* cut = nullptr;
      // It is unsigned because bad lengths, which the engine refuses later, may
      // overflow it.
      uint64_t scores = 0;
      for (int64_t i = 0; i < table.size(0); ++i) {
        Sample& sample = table.data()[i];
        sample.band = bands.usual;
        sample.prefix = prefixes ? prefixes.data()[i] : 0;
        sample.scores_before = static_cast<int64_t>(scores);
        scores +=
            static_cast<uint64_t>(sample.queries.count) * sample.keys.count;
        if (sample.queries.count > 0 &&
            (bands.cut == Bands::kLast ||
             (bands.cut == Bands::kFirst && cut == nullptr)))
          cut = &sample;
      }
      if (cut != nullptr) cut->band = bands.of_cut;
    };
    Launch(call_, kernel, Updates(table_), Reads(prefixes));
    return table_;
  }

 private:
  void SetRows(Extent Sample::* rows, const Lengths& lengths) const {
    const int64_t given = lengths.values ? lengths.values.size(0) : 1;
    call_.Check(given == 1 || given >= table_.size(0), "there are ", given,
                " lengths for ", table_.size(0), " samples");
    const auto kernel = [rows, kind = lengths.kind, most = lengths.most,
                         empties = lengths.empties_overhang,
                         extra = lengths.extra](Run, View<Sample> table,
                                                View<const int64_t> values,
                                                View<const int64_t> padding) {
      int64_t end = 0;
      for (int64_t i = 0; i < table.size(0); ++i) {
        const int64_t value =
            !values ? most
                    : std::clamp(values.data()[values.size(0) == 1 ? 0 : i],
                                 -Band::kEndless, Band::kEndless) +
                          extra;
        Extent& extent = table.data()[i].*rows;
        extent = {kind == Lengths::kPadded ? 0 : end,
                  kind == Lengths::kTotals && value != 0 ? value - end : value};
        if (padding)
          extent.first =
              most - std::clamp<int64_t>(*padding.data(), 0, Band::kEndless) -
              value;
        if (empties && extent.first < 0) extent = {};
        end += extent.count;
      }
    };
    Launch(call_, kernel, Updates(table_), Reads(lengths.values),
           Reads(lengths.right_padding));
  }

  Call call_;
  Tensor table_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_SAMPLES_H_
