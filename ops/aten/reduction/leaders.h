// The kernel that finds where the maximum or the minimum of each row first
// occurs. A NaN beats every number.

#ifndef CARDLESS_OPS_ATEN_REDUCTION_LEADERS_H_
#define CARDLESS_OPS_ATEN_REDUCTION_LEADERS_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "ops/lib/indexing/nest.h"
#include "ops/lib/sorting/keys.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Long rows are cut into parts, so that several threads can share one row.
template <bool kGreatest, typename T>
class LeaderSearch {
 public:
  // `rows` must not be empty.
  explicit LeaderSearch(View<const T> rows)
      : data_(rows.data()),
        nest_(rows.sizes().First(rows.rank() - 1),
              {rows.strides().First(rows.rank() - 1)}),
        rows_(rows.rows()),
        length_(rows.size(-1)),
        step_(rows.stride(-1)),
        are_columns_(step_ != 1 && nest_.loop(0).strides[0] == 1 &&
                     nest_.loop(0).size >= kFewestColumns),
        part_(std::min(length_, are_columns_ ? kChunk / 2 : 16 * kChunk)),
        parts_((length_ + part_ - 1) / part_) {}

  // `values` may be null.
  void Find(Run run, T* values, int64_t* positions) const {
    int64_t* found =
        parts_ == 1 ? positions : run.Scratch<int64_t>(parts_ * rows_);
    run.ForRanges(parts_ * rows_, part_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin / rows_; part * rows_ < end; ++part) {
        const int64_t first = part * rows_;
        SearchPart(part * part_, std::max<int64_t>(begin - first, 0),
                   std::min(end - first, rows_), found + first);
      }
    });
    if (parts_ == 1 && values == nullptr) return;
    run.ForRanges(rows_, 4 * parts_, [&](int64_t begin, int64_t end) {
      ForEachRow(begin, end, [&](const T* row, int64_t index) {
        int64_t best = found[index];
        for (int64_t part = 1; part < parts_; ++part) {
          const int64_t rival = found[part * rows_ + index];
          best =
              Rank(row[rival * step_]) > Rank(row[best * step_]) ? rival : best;
        }
        positions[index] = best;
        if (values != nullptr) values[index] = row[best * step_];
      });
    });
  }

 private:
  // A position within a chunk is a Key too, so that one vector of comparisons
  // serves one vector of positions.
  using Key = KeyFor<T>;
  static constexpr int64_t kChunk = 1024;
  static constexpr int64_t kFewestColumns = 8;

  static Key Rank(T value) { return KeyOf<!kGreatest>(value); }

  // Calls `visit(row, index, count)` for each run of evenly spaced rows.
  void ForEachRun(int64_t begin, int64_t end, auto visit) const {
    nest_.ForEachLine(begin, end, [&](const auto& offsets, int64_t count) {
      visit(data_ + offsets[0], begin, count);
      begin += count;
      return true;
    });
  }

  void ForEachRow(int64_t begin, int64_t end, auto visit) const {
    const int64_t spacing = nest_.loop(0).strides[0];
    ForEachRun(begin, end, [&](const T* row, int64_t index, int64_t count) {
      for (int64_t i = 0; i < count; ++i) visit(row + i * spacing, index + i);
    });
  }

  // Searches the part that begins at `start`, in each of the rows [begin, end).
  void SearchPart(int64_t start, int64_t begin, int64_t end,
                  int64_t* found) const {
    const int64_t stop = std::min(start + part_, length_);
    if (are_columns_) {
      ForEachRun(begin, end, [&](const T* row, int64_t index, int64_t count) {
        for (int64_t i = 0; i < count; i += kChunk) {
          SearchColumns(row + i, std::min(kChunk, count - i), start, stop,
                        found + index + i);
        }
      });
      return;
    }
    ForEachRow(begin, end, [&](const T* row, int64_t index) {
      found[index] = step_ == 1 ? SearchRow(row, Adjacent(), start, stop)
                                : SearchRow(row, step_, start, stop);
    });
  }

  using Adjacent = std::integral_constant<int64_t, 1>;

  // Only the chunk that has the best key is searched for its position.
  static int64_t SearchRow(const T* row, auto step, int64_t start,
                           int64_t stop) {
    Key best = std::numeric_limits<Key>::min();
    int64_t best_chunk = start;
    for (int64_t chunk = start; chunk < stop; chunk += kChunk) {
      const int64_t end = std::min(chunk + kChunk, stop);
      Key here = best;
      for (int64_t i = chunk; i < end; ++i)
        here = std::max(here, Rank(row[i * step]));
      best_chunk = here > best ? chunk : best_chunk;
      best = here;
    }
    const int64_t end = std::min(best_chunk + kChunk, stop);
    using Place = std::make_unsigned_t<Key>;
    auto first = static_cast<Place>(end - best_chunk - 1);
    Place place = 0;
    for (int64_t i = best_chunk; i < end; ++i, ++place) {
      // Arithmetic takes the place of a branch, which would not be vectorized.
      const Place misses = Rank(row[i * step]) != best;
      const auto candidate = static_cast<Place>(place | -misses);
      first = candidate < first ? candidate : first;
    }
    return best_chunk + first;
  }

  // Searches `count` rows whose first elements are adjacent in memory.
  void SearchColumns(const T* first, int64_t count, int64_t start, int64_t stop,
                     int64_t* found) const {
    alignas(CARDLESS_REGISTER_BYTES) Key best[kChunk];
    alignas(CARDLESS_REGISTER_BYTES) Key where[kChunk];
    std::fill_n(best, count, std::numeric_limits<Key>::min());
    std::fill_n(where, count, 0);
    for (int64_t i = start; i < stop; ++i) {
      const T* values = first + i * step_;
      const auto place = static_cast<Key>(i - start);
      for (int64_t j = 0; j < count; ++j) {
        const Key key = Rank(values[j]);
        const Key old = best[j];
        // The places ascend, so a maximum keeps the last one that improved.
        where[j] = std::max<Key>(where[j], key > old ? place : 0);
        best[j] = std::max(key, old);
      }
    }
    for (int64_t j = 0; j < count; ++j) found[j] = start + where[j];
  }

  const T* data_;
  Nest<1> nest_;
  int64_t rows_;
  int64_t length_;
  int64_t step_;
  bool are_columns_;
  int64_t part_;
  int64_t parts_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REDUCTION_LEADERS_H_
