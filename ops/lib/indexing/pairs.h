// The innermost loops of gathers and scatters. Each calls
// `Op::Apply(table_element, dense_element)` for pairs of elements that an index
// has matched. selection.h has the loops around them.

#ifndef CARDLESS_OPS_LIB_INDEXING_PAIRS_H_
#define CARDLESS_OPS_LIB_INDEXING_PAIRS_H_

#include <cstdint>
#include <span>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "ops/lib/common/prefetch.h"
#include "ops/lib/common/vectors.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The contiguous elements of the table that one index selects.
struct Strip {
  // Longer rows are cut into several strips, which threads can share.
  static constexpr int64_t kWidest = 4096;

  int64_t width;
  // Whether they all pair with one dense element, and not with as many.
  bool repeats_dense;
};

// One run of the innermost loop. The index has not been applied to `table` yet.
struct Line {
  // Returns whether the indices are adjacent, and fall densely into one
  // contiguous row of the table that fits in the cache.
  bool CoversRow(const Axis& axis) const {
    return strip.width == 1 && index.stride == 1 && dense_stride == 1 &&
           table_stride == 0 && axis.stride == 1 &&
           axis.size <= Strip::kWidest && axis.size <= 4 * length;
  }

  void* table;
  void* dense;
  Row<const int64_t> index;
  int64_t table_stride;
  int64_t dense_stride;
  int64_t length;
  Strip strip;
};

// Words that are only moved have integer types, so these are numbers to compute
// with.
template <typename T>
concept SixteenBitFloat =
    std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <typename Op, typename T>
void PairStrips(T* __restrict table, T* __restrict dense, Strip strip) {
  if (strip.repeats_dense) {
    T element = *dense;
    for (int64_t i = 0; i < strip.width; ++i) Op::Apply(table[i], element);
  } else if constexpr (requires { Op::ApplyToAll(table, dense, 0); }) {
    Op::ApplyToAll(table, dense, strip.width);
  } else {
    for (int64_t i = 0; i < strip.width; ++i) Op::Apply(table[i], dense[i]);
  }
}

// Returns false if an index is out of bounds. If the line covers a row of fp16
// or bf16, that is rounded only once.
template <typename Op, typename T>
bool PairLine(Run run, const Axis& axis, const Line& line) {
  // The arguments are copies, so the compiler knows that no store changes them.
  const auto pair_up = [&](auto* table, auto index_stride, auto table_stride,
                           auto dense_stride, auto axis_stride, auto apply) {
    const int64_t* index = line.index.data;
    T* dense = static_cast<T*>(line.dense);
    const auto size = static_cast<uint64_t>(axis.size);
    const int64_t length = line.length;
#pragma GCC unroll 2
    for (int64_t i = 0; i < length; ++i) {
      int64_t at = index[i * index_stride];
      const uint64_t place = at;
      if (place >= size && !axis.Resolve(run, at)) [[unlikely]]
        return false;
      apply(table[i * table_stride + at * axis_stride],
            dense[i * dense_stride]);
    }
    return true;
  };
  T* const row = static_cast<T*>(line.table);
  const auto with_any_strides = [&](auto apply) {
    return pair_up(row, line.index.stride, line.table_stride, line.dense_stride,
                   axis.stride, apply);
  };
  if (line.strip.width > 1) {
    return with_any_strides([strip = line.strip](T& table, T& dense) {
      PairStrips<Op>(&table, &dense, strip);
    });
  }
  const auto apply = []<typename Total>(Total& table, T& dense) {
    if constexpr (std::is_same_v<Total, T>) {
      Op::Apply(table, dense);
    } else {
      Op::Apply(table, Total{dense});
    }
  };
  if (!line.CoversRow(axis)) return with_any_strides(apply);
  constexpr std::integral_constant<int64_t, 0> kZero;
  constexpr std::integral_constant<int64_t, 1> kOne;
  if constexpr (SixteenBitFloat<T>) {
    float totals[Strip::kWidest];
    ConvertElements(totals, row, axis.size);
    const bool is_valid = pair_up(totals, kOne, kZero, kOne, kOne, apply);
    ConvertElements(row, totals, axis.size);
    return is_valid;
  } else {
    Prefetch(row, axis.size);
    return pair_up(row, kOne, kZero, kOne, kOne, apply);
  }
}

// Pairs one strip of the table with the strip of `dense` at each entry's index,
// in order. fp16 and bf16 are rounded only once, at the end.
template <typename Op, typename T>
void PairGroup(void* table, void* dense, std::span<const Entry> entries,
               Strip strip) {
  T* const to = static_cast<T*>(table);
  T* const from = static_cast<T*>(dense);
  if constexpr (SixteenBitFloat<T>) {
    constexpr int kLanes = kLanesFor<T>;
    Register<float> totals[Strip::kWidest / kLanes];
    for (const Entry& entry : entries) {
      const T* terms = from + entry.index;
      const bool is_first = &entry == &entries.front();
      const bool is_last = &entry == &entries.back();
      ForEachVector<kLanes>(strip.width, [&](int64_t i, auto... count) {
        auto total =
            is_first ? LoadLanes(to + i, count...) : totals[i / kLanes];
        Op::Apply(total, strip.repeats_dense ? float{*terms} - Register<float>{}
                                             : LoadLanes(terms + i, count...));
        if (is_last) return StoreLanes(to + i, total, count...);
        totals[i / kLanes] = total;
      });
    }
  } else {
    for (const Entry& entry : entries)
      PairStrips<Op>(to, from + entry.index, strip);
  }
}

// The loops of one Op and one dtype.
struct PairKernels {
  template <typename Op, typename T>
  static PairKernels Of() {
    return {PairLine<Op, T>, PairGroup<Op, T>};
  }

  bool (*line)(Run, const Axis&, const Line&);
  void (*group)(void*, void*, std::span<const Entry>, Strip);
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_PAIRS_H_
