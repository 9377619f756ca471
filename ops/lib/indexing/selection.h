// The loops behind every gather and scatter. They pair each element of a
// "dense" tensor (a gather's result or a scatter's source) with an element of
// the "table" (the tensor that is indexed), which an index tensor chooses.

#ifndef CARDLESS_OPS_LIB_INDEXING_SELECTION_H_
#define CARDLESS_OPS_LIB_INDEXING_SELECTION_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/words.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/nest.h"
#include "ops/lib/indexing/pairs.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Describes the pairing. The dense element at the coordinates c pairs with the
// table element at the offset dot(c, strides) + index[c] * axis.stride.
struct Selection {
  Shape sizes;
  Shape strides;
  // An int64 tensor that broadcasts to `sizes`.
  Tensor index;
  Axis axis;
};

// Iterates over a Selection inside a kernel, and divides it among the threads.
class SelectionWalk {
 public:
  // The selection must not be empty.
  SelectionWalk(const Selection& selection, Layout dense, PairKernels kernels)
      : nest_(selection.sizes,
              {selection.strides, dense.strides(),
               selection.index.Expand(selection.sizes).strides()}),
        axis_(selection.axis),
        element_size_(SizeOf(dense.dtype())),
        kernels_(kernels) {
    // A contiguous row whose elements share one index is processed as a unit.
    const Nest<3>::Offsets strides = nest_.loop(0).strides;
    if (strides[kTable] == 1 && strides[kIndex] == 0 && strides[kDense] <= 1) {
      row_ = {nest_.PeelInnermost(), strides[kDense] == 0};
    } else if (ShouldInterchange()) {
      passes_ = {nest_.PeelInnermost(), strides};
    }
    count_ = selection.sizes.Product() / row_.width / passes_.size;
  }

  // Returns whether a scatter rounds each element of fp16 or bf16 only once. It
  // does if all the element's terms meet in one group, or in one line that
  // covers its row.
  bool RoundsOnce() const {
    if (has_groups()) return true;
    for (int level = 1; level < nest_.depth(); ++level) {
      if (nest_.loop(level).strides[kTable] == 0) return false;
    }
    return passes_.size == 1 &&
           LineOf({}, nest_.loop(0).size, row_).CoversRow(axis_);
  }

  struct Operands {
    char* table;
    char* dense;
    const int64_t* index;
  };

  void InAnyOrder(Run run, Operands operands) const {
    ForStrips(run, operands,
              [&](Operands shifted, Strip strip, int64_t begin, int64_t end) {
                Walk(run, shifted, nest_, strip, begin, end);
              });
  }

  // Visits all pairs that share a table element in order and on one thread,
  // which makes scatters deterministic. To that end the threads split a loop
  // that advances through the table regardless of the index, unless the rows
  // are long enough to be worth sorting.
  void InOrder(Run run, Operands operands) const {
    if (has_groups()) return InGroups(run, operands);
    int level = 0;
    int64_t parts = 1;
    for (int candidate = 0; candidate < nest_.depth(); ++candidate) {
      const auto& loop = nest_.loop(candidate);
      const int64_t most =
          loop.size /
          (candidate == 0 ? (kShortestLine + row_.width - 1) / row_.width : 1);
      if (loop.strides[kTable] == 0 || most <= parts) continue;
      level = candidate;
      parts = most;
    }
    const int64_t size = nest_.loop(level).size;
    const int64_t width = size / parts;
    run.ForRanges(parts, count_ / parts * row_.width * passes_.size,
                  [&](int64_t begin, int64_t end) {
                    const int64_t length =
                        (end == parts ? size : end * width) - begin * width;
                    Walk(run, operands,
                         nest_.Narrow(level, begin * width, length), row_, 0,
                         count_ / size * length);
                  });
  }

 private:
  enum Role : uint8_t { kTable, kDense, kIndex };
  static constexpr int64_t kShortestLine = 128;

  bool has_groups() const { return row_.width >= kShortestLine; }

  Line LineOf(Operands first, int64_t length, Strip strip) const {
    const Nest<3>::Offsets strides = nest_.loop(0).strides;
    return {first.table,
            first.dense,
            {first.index, strides[kIndex]},
            strides[kTable],
            strides[kDense],
            length,
            strip};
  }

  // A short innermost loop is better run outside the next one. That keeps the
  // order of an element's terms, unless both loops can reach that element.
  bool ShouldInterchange() const {
    constexpr int64_t kLongestPeeled = 16;
    return nest_.depth() > 1 && nest_.loop(0).size <= kLongestPeeled &&
           nest_.loop(1).size > nest_.loop(0).size &&
           (nest_.loop(0).strides[kTable] != 0 ||
            nest_.loop(1).strides[kTable] != 0);
  }

  // Calls `visit(operands, strip, begin, end)` on several threads, for one
  // strip of each of the rows [begin, end). The operands point at that strip.
  void ForStrips(Run run, Operands operands, auto visit) const {
    const int64_t strips = (row_.width + Strip::kWidest - 1) / Strip::kWidest;
    const int64_t width = (row_.width + strips - 1) / strips;
    run.ForRanges(
        strips * count_, width * passes_.size, [&](int64_t begin, int64_t end) {
          for (int64_t strip = begin / count_; strip * count_ < end; ++strip) {
            const int64_t first = row_.width * strip / strips;
            const int64_t last = row_.width * (strip + 1) / strips;
            const int64_t bytes = first * element_size_;
            visit({operands.table + bytes,
                   operands.dense + (row_.repeats_dense ? 0 : bytes),
                   operands.index},
                  {last - first, row_.repeats_dense},
                  std::max<int64_t>(begin - strip * count_, 0),
                  std::min(end - strip * count_, count_));
          }
        });
  }

  void Walk(Run run, Operands operands, const Nest<3>& nest, Strip strip,
            int64_t begin, int64_t end) const {
    const Nest<3>::Offsets strides = nest.loop(0).strides;
    // A piece of a line stays in the cache from one pass to the next.
    const int64_t piece = passes_.size > 1 ? 128 : end - begin;
    nest.ForEachLine(begin, end, [&](const auto& offsets, int64_t length) {
      for (int64_t first = 0; first < length; first += piece) {
        for (int64_t pass = 0; pass < passes_.size; ++pass) {
          const auto at = [&](Role role) {
            return offsets[role] + first * strides[role] +
                   pass * passes_.strides[role];
          };
          const Line line = LineOf({operands.table + at(kTable) * element_size_,
                                    operands.dense + at(kDense) * element_size_,
                                    operands.index + at(kIndex)},
                                   std::min(piece, length - first), strip);
          if (!kernels_.line(run, axis_, line)) return false;
        }
      }
      return true;
    });
  }

  // Sorts the rows by their place in the table, so that each thread writes
  // whole rows of its own. The sort is stable.
  void InGroups(Run run, Operands operands) const {
    const Entries rows(run, count_);
    const Nest<3>::Offsets strides = nest_.loop(0).strides;
    int64_t listed = 0;
    nest_.ForEachLine(0, count_, [&](const auto& offsets, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        int64_t at = operands.index[offsets[kIndex] + i * strides[kIndex]];
        if (!axis_.Resolve(run, at)) return false;
        rows[listed++] = {
            offsets[kTable] + i * strides[kTable] + at * axis_.stride,
            offsets[kDense] + i * strides[kDense]};
      }
      return true;
    });
    if (listed < count_) return;
    rows.Sort();
    ForStrips(run, operands,
              [&](Operands shifted, Strip strip, int64_t begin, int64_t end) {
                // A group belongs to the range in which it starts.
                int64_t first =
                    begin == 0 ? 0 : rows.LowerBound(rows[begin - 1].key + 1);
                for (int64_t last = first; first < end; first = last) {
                  const int64_t place = rows[first].key;
                  while (last < count_ && rows[last].key == place) ++last;
                  kernels_.group(
                      shifted.table + place * element_size_, shifted.dense,
                      {&rows[first], &rows[first] + (last - first)}, strip);
                }
              });
  }

  Nest<3> nest_;
  Axis axis_;
  Strip row_ = {1, false};
  // The loop that was interchanged, if any.
  Nest<3>::Loop passes_ = {1, {}};
  // The number of iterations of `nest_`.
  int64_t count_;
  int element_size_;
  PairKernels kernels_;
};

enum class Direction : uint8_t { kFromTable, kToTable };

// Queues a launch that pairs all the elements. `dense` has the sizes of the
// selection.
template <Direction kDirection>
void LaunchLines(Call call, const Selection& selection, Tensor table,
                 Tensor dense, PairKernels kernels) {
  if (dense.numel() == 0) return;
  constexpr bool kGathers = kDirection == Direction::kFromTable;
  Launch(
      call,
      [walk = SelectionWalk(selection, dense, kernels)](
          Run run, View<char> table, View<char> dense,
          View<const int64_t> index) {
        if constexpr (kGathers) {
          walk.InAnyOrder(run, {table.data(), dense.data(), index.data()});
        } else {
          walk.InOrder(run, {table.data(), dense.data(), index.data()});
        }
      },
      kGathers ? Reads(table) : Updates(table),
      kGathers ? Writes(dense) : Reads(dense), Reads(selection.index));
}

template <Direction kDirection>
struct Move {
  static void Apply(auto& table, auto& dense) {
    kDirection == Direction::kFromTable ? dense = table : table = dense;
  }

  template <typename Word>
  static void ApplyToAll(Word* table, Word* dense, int64_t count) {
    constexpr bool kGathers = kDirection == Direction::kFromTable;
    __builtin_memcpy(kGathers ? dense : table, kGathers ? table : dense,
                     count * sizeof(Word));
  }

  static void Queue(Call call, const Selection& selection, Tensor table,
                    Tensor dense) {
    VisitWord(table.dtype(), [&]<typename Word>() {
      LaunchLines<kDirection>(call, selection, table, dense,
                              PairKernels::Of<Move, Word>());
    });
  }
};

// Copies the selected elements of `table` to `result`, and returns `result`.
// This function and the next two are templates so that only the plugins that
// call them compile their loops.
template <typename Op = Move<Direction::kFromTable>>
Tensor GatherInto(Call call, Tensor result, const Selection& selection,
                  Tensor table) {
  Op::Queue(call, selection, table, result);
  return result;
}

// Like GatherInto(), but allocates the call's first result.
template <typename Op = Move<Direction::kFromTable>>
Tensor Gather(Call call, const Selection& selection, Tensor table) {
  return GatherInto<Op>(call, call.Result(0, table.dtype(), selection.sizes),
                        selection, table);
}

// Broadcasts `source` to the selected elements of `table`, and returns `table`.
// If an index occurs more than once, the last value wins.
template <typename Op = Move<Direction::kToTable>>
Tensor Scatter(Call call, const Selection& selection, Tensor table,
               Tensor source) {
  Op::Queue(call, selection, table, source.Expand(selection.sizes));
  return table;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_SELECTION_H_
