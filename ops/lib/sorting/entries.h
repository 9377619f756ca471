// A stable radix sort that serves every dtype. Values are mapped to integer
// keys that have the same order.

#ifndef CARDLESS_OPS_LIB_SORTING_ENTRIES_H_
#define CARDLESS_OPS_LIB_SORTING_ENTRIES_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/sorting/bisect.h"
#include "ops/lib/sorting/keys.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

struct Entry {
  int64_t key;
  int64_t index;
};

// An array of entries in scratch memory, with a second buffer for sorting them.
class Entries {
 public:
  Entries(Run run, int64_t size)
      : run_(run),
        size_(size),
        data_(run.Scratch<Entry>(size)),
        spare_(run.Scratch<Entry>(size)) {}

  int64_t size() const { return size_; }
  void Truncate(int64_t size) { size_ = size; }
  Entry& operator[](int64_t i) const { return data_[i]; }

  // Loads the keys and positions of one row of `rows`, and returns the number
  // of NaNs in it.
  template <DtypeSet kDtypes = kAnyDtype>
  int64_t Load(Layout rows, int64_t row, bool descending = false) const {
    int64_t nans = 0;
    VisitDtype<kDtypes>(rows.dtype(), [&]<typename T>() {
      nans = LoadRow(View<const T>(rows.abi()).row(row), descending ? -1 : 0);
    });
    return nans;
  }

  void Sort() const { SortPlaces(0, size_); }

  // Sorts just enough for the places [first, last) to hold the entries that a
  // full sort would put there.
  void SortPlaces(int64_t first, int64_t last) const {
    SortSpan({0, size_}, {first, last});
  }

  // Works like SortPlaces(0, count), but overwrites the other entries. If
  // `count` is small, most entries cost only one comparison.
  void KeepFirst(int64_t count) const {
    if (count == 0) return;
    const int64_t size = size_;
    const int64_t room = 2 * count;
    int64_t kept = room < size ? room : size;
    SortSpan({0, kept}, {0, count});
    int64_t bar = data_[count - 1].key;
    kept = count;
    for (int64_t i = room; i < size; ++i) {
      if (data_[i].key >= bar) [[likely]]
        continue;
      data_[kept++] = data_[i];
      if (kept < room) continue;
      SortSpan({0, kept}, {0, count});
      bar = data_[count - 1].key;
      kept = count;
    }
    if (kept > count) SortSpan({0, kept}, {0, count});
  }

  // Returns the first place whose key is not less than `key`. The entries have
  // to be sorted.
  int64_t LowerBound(int64_t key) const {
    return PartitionPoint(size_, [&](int64_t i) { return data_[i].key < key; });
  }

 private:
  struct Span {
    int64_t begin;
    int64_t end;
  };
  static constexpr int64_t kLongestForInsertion = 24;
  static constexpr int64_t kShortestForThreads = 1 << 15;
  static constexpr int kMostDigitBits = 9;

  template <typename T>
  int64_t LoadRow(Row<const T> row, int64_t flip) const {
    const int64_t size = size_;
    int64_t nans = 0;
    for (int64_t i = 0; i < size; ++i) {
      const T value = row[i];
      data_[i] = {KeyOf(value) ^ flip, i};
      nans += value != value;
    }
    return nans;
  }

  // Sorts `span` by the most significant digit of its range of keys, and
  // recurses only into the buckets that overlap `wanted`.
  void SortSpan(Span span, Span wanted) const {
    const int64_t count = span.end - span.begin;
    if (count < 2 || span.end <= wanted.begin || span.begin >= wanted.end)
      return;
    if (count <= kLongestForInsertion)
      return InsertionSort(data_ + span.begin, count);
    int64_t ends[1 << kMostDigitBits];
    const int buckets = Distribute(span, ends);
    const auto sort = [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i)
        SortSpan({i == 0 ? span.begin : ends[i - 1], ends[i]}, wanted);
    };
    if (count < kShortestForThreads || buckets == 0) return sort(0, buckets);
    run_.ForRanges(buckets, 8 * count / buckets, sort);
  }

  // Orders `span` by one digit, and stores the end of each bucket in `ends`.
  // Returns the number of buckets, or 0 if they need no further sorting.
  int Distribute(Span span, int64_t* ends) const {
    Entry* const data = data_;
    Entry* const spare = spare_;
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (int64_t i = span.begin; i < span.end; ++i) {
      least = data[i].key < least ? data[i].key : least;
      most = data[i].key > most ? data[i].key : most;
    }
    if (least == most) return 0;
    const auto origin = static_cast<uint64_t>(least);
    const int range_bits = 64 - __builtin_clzll(most - origin);
    const int count_bits = 64 - __builtin_clzll(span.end - span.begin);
    const int digit_bits =
        count_bits < kMostDigitBits ? count_bits : kMostDigitBits;
    const int shift = range_bits > digit_bits ? range_bits - digit_bits : 0;
    const auto digit = [=](int64_t key) { return (key - origin) >> shift; };

    const int buckets = static_cast<int>(digit(most)) + 1;
    __builtin_memset(ends, 0, buckets * sizeof *ends);
    for (int64_t i = span.begin; i < span.end; ++i) ++ends[digit(data[i].key)];
    for (int64_t i = 0, start = span.begin; i < buckets; ++i) {
      const int64_t count = ends[i];
      ends[i] = start;
      start += count;
    }
    for (int64_t i = span.begin; i < span.end; ++i)
      spare[ends[digit(data[i].key)]++] = data[i];
    __builtin_memcpy(data + span.begin, spare + span.begin,
                     (span.end - span.begin) * sizeof *data);
    return shift == 0 ? 0 : buckets;
  }

  static void InsertionSort(Entry* entries, int64_t count) {
    for (int64_t i = 1; i < count; ++i) {
      const Entry entry = entries[i];
      int64_t place = i;
      for (; place > 0 && entries[place - 1].key > entry.key; --place)
        entries[place] = entries[place - 1];
      entries[place] = entry;
    }
  }

  Run run_;
  int64_t size_;
  Entry* data_;
  Entry* spare_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_SORTING_ENTRIES_H_
