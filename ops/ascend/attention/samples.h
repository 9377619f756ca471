// From the vendor's lengths of sequences to the engine's table of samples.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_SAMPLES_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_SAMPLES_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/attention/problem.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A list argument, as a vector of I64. Absent if it is empty.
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

// A tensor of integers, which may be on the host, likewise.
inline Tensor Upload(Call call, Tensor tensor) {
  if (!tensor || tensor.numel() == 0) return {};
  return call.Flatten(
      call.Copy(call.Temporary(kCardlessI64, tensor.sizes()), tensor));
}

// Which rows each sample has.
struct Lengths {
  enum Kind : uint8_t {
    kPadded,  // A count for each, or one for all. Each starts at row 0.
    kPacked,  // Likewise, and each starts where the last one ended.
    kTotals,  // Where each ends. Zeros at the end stand for empty samples.
  };

  Tensor values;  // From Upload(). If it is absent, each has `most`.
  Kind kind = kPadded;
  int64_t most = 0;
  // Absent, or an I64: the samples end so many rows before `most`.
  Tensor right_padding;
  bool empties_overhang = false;  // One that would then start before row 0.
  int64_t extra = 0;              // Rows that each has besides its value.
};

// Refuses a list at the call. The engine would, at the next wait.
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

// Of one sample, from totals that were accepted.
inline int64_t LengthOf(List<int64_t> totals, int i) {
  return i == 0 || totals[i] == 0 ? totals[i] : totals[i] - totals[i - 1];
}

// The bands of a batch. A sequence that was cut between devices has its own.
struct Bands {
  enum Cut : uint8_t { kNone, kFirst, kLast };

  Band usual;
  Cut cut = kNone;  // Among the samples that have queries.
  Band of_cut;
};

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

  // `prefixes` is absent, or from Upload() with one for each sample.
  Tensor Finish(const Bands& bands, Tensor prefixes = {}) const {
    const auto kernel = [bands](Run, View<Sample> table,
                                View<const int64_t> prefixes) {
      Sample* cut = nullptr;
      uint64_t scores =
          0;  // Bad lengths may overflow it, before they are refused.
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
