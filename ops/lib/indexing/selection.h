// The loops behind every gather and scatter. They pair each element of a
// "dense" tensor (a gather's result or a scatter's source) with an element of
// the "table" (the tensor that is indexed), which an index tensor chooses.

#ifndef CARDLESS_OPS_LIB_INDEXING_SELECTION_H_
#define CARDLESS_OPS_LIB_INDEXING_SELECTION_H_

#include <cstdint>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "ops/lib/common/words.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/nest.h"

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

// One run of the innermost loop. The index has not been applied to `table` yet.
struct Line {
  void* table;
  void* dense;
  Row<const int64_t> index;
  int64_t table_stride;
  int64_t dense_stride;
  int64_t length;
  // The number of contiguous elements that each index selects.
  int64_t width;
};

// Processes one Line, and returns false if an index is out of bounds.
using LineKernel = bool (*)(Run, const Axis&, const Line&);

// A LineKernel that calls `Op::Apply(table_element, dense_element)` for each
// pair.
template <typename Op, typename T>
bool PairUp(Run run, const Axis& shared_axis, const Line& line) {
  // These are local copies, so the compiler knows that no store changes them.
  const Axis axis = shared_axis;
  const Row<const int64_t> index = line.index;
  const int64_t length = line.length;
  const Row<T> table = {static_cast<T*>(line.table), line.table_stride};
  const Row<T> dense = {static_cast<T*>(line.dense), line.dense_stride};
  const auto pair_up = [&](auto width) {
    for (int64_t i = 0; i < length; ++i) {
      int64_t at = index[i];
      if (!axis.Resolve(run, at)) return false;
      T* chosen = &table[i] + at * axis.stride;
      for (int64_t j = 0; j < width; ++j) Op::Apply(chosen[j], (&dense[i])[j]);
    }
    return true;
  };
  return line.width == 1 ? pair_up(std::integral_constant<int64_t, 1>())
                         : pair_up(line.width);
}

// Iterates over a Selection inside a kernel, and divides it among the threads.
class SelectionWalk {
 public:
  SelectionWalk(const Selection& selection, Layout dense, LineKernel kernel)
      : nest_(selection.sizes,
              {selection.strides, dense.strides(),
               selection.index.Expand(selection.sizes).strides()}),
        axis_(selection.axis),
        count_(selection.sizes.Product()),
        element_size_(SizeOf(dense.dtype())),
        kernel_(kernel) {
    // A short row is processed as a unit, because it is worth neither splitting
    // among threads nor a call of its own.
    if (nest_.loop(0).strides == kRow && nest_.loop(0).size < kShortestLine) {
      width_ = nest_.PeelInnermost();
      count_ /= width_;
    }
  }

  struct Operands {
    char* table;
    char* dense;
    const int64_t* index;
  };

  void InAnyOrder(Run run, Operands operands) const {
    run.ForRanges(count_, width_, [&](int64_t begin, int64_t end) {
      Walk(run, operands, nest_, begin, end);
    });
  }

  // Visits all pairs that share a table element in order and on one thread,
  // which makes scatters deterministic. To that end the threads split a loop
  // that advances through the table regardless of the index.
  void InOrder(Run run, Operands operands) const {
    int level = 0;
    int64_t parts = 1;
    for (int candidate = 0; candidate < nest_.depth(); ++candidate) {
      const auto& loop = nest_.loop(candidate);
      const int64_t most =
          loop.size /
          (candidate == 0 ? (kShortestLine + width_ - 1) / width_ : 1);
      if (loop.strides[kTable] == 0 || most <= parts) continue;
      level = candidate;
      parts = most;
    }
    const int64_t size = nest_.loop(level).size;
    const int64_t width = size / parts;
    run.ForRanges(
        parts, count_ / parts * width_, [&](int64_t begin, int64_t end) {
          const int64_t length =
              (end == parts ? size : end * width) - begin * width;
          Walk(run, operands, nest_.Narrow(level, begin * width, length), 0,
               count_ / size * length);
        });
  }

 private:
  enum Role : uint8_t { kTable, kDense, kIndex };
  static constexpr int64_t kShortestLine = 128;
  // The strides of a contiguous row whose elements all share one index.
  static constexpr Nest<3>::Offsets kRow = {1, 1, 0};

  void Walk(Run run, Operands operands, const Nest<3>& nest, int64_t begin,
            int64_t end) const {
    const Nest<3>::Offsets strides = nest.loop(0).strides;
    const bool is_row = width_ == 1 && strides == kRow;
    nest.ForEachLine(begin, end, [&](const auto& offsets, int64_t length) {
      return kernel_(run, axis_,
                     {operands.table + offsets[kTable] * element_size_,
                      operands.dense + offsets[kDense] * element_size_,
                      {operands.index + offsets[kIndex], strides[kIndex]},
                      strides[kTable],
                      strides[kDense],
                      is_row ? 1 : length,
                      is_row ? length : width_});
    });
  }

  Nest<3> nest_;
  Axis axis_;
  int64_t count_;
  int64_t width_ = 1;
  int element_size_;
  LineKernel kernel_;
};

enum class Direction : uint8_t { kFromTable, kToTable };

// Queues a launch that calls `kernel` for each Line. `dense` has the sizes of
// the selection.
template <Direction kDirection>
void LaunchLines(Call call, const Selection& selection, Tensor table,
                 Tensor dense, LineKernel kernel) {
  if (dense.numel() == 0) return;
  constexpr bool kGathers = kDirection == Direction::kFromTable;
  Launch(
      call,
      [walk = SelectionWalk(selection, dense, kernel)](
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

  static void Queue(Call call, const Selection& selection, Tensor table,
                    Tensor dense) {
    LineKernel kernel = nullptr;
    VisitWord(table.dtype(),
              [&]<typename Word>() { kernel = PairUp<Move, Word>; });
    LaunchLines<kDirection>(call, selection, table, dense, kernel);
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
