// The variants of `unique`, which all group the equal slices of a tensor.

#ifndef CARDLESS_OPS_ATEN_SORTING_UNIQUE_H_
#define CARDLESS_OPS_ATEN_SORTING_UNIQUE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// kConsecutive groups only adjacent slices. kSorted groups all equal slices,
// and sorts the groups.
enum class Grouping : uint8_t { kConsecutive, kSorted };

// The results of grouping. `inverse` has the group of each slice, and `firsts`
// and `counts` have the first slice and the size of each group. Only `firsts`
// is never null.
struct Groups {
  int64_t* inverse;
  int64_t* firsts;
  int64_t* counts;
};

// Groups the equal neighbors among the rows `slices[order(i)]`, and returns the
// number of groups. `firsts` gets values of i. A NaN equals nothing.
template <typename T>
int64_t GroupNeighbors(View<const T> slices, auto order, Groups groups) {
  const T* const data = slices.data();
  const int64_t count = slices.size(0);
  const int64_t length = slices.size(1);
  int64_t total = 0;
  // Each place is written down as the start of the next group, and kept only if
  // it is one. That avoids an unpredictable branch.
  for (int64_t i = 0, previous = 0; i < count; ++i) {
    const int64_t index = order(i);
    bool differs = i == 0;
    if (length == 1) {
      differs |= data[index] != data[previous];
    } else {
      differs |= !std::equal(data + index * length, data + (index + 1) * length,
                             data + previous * length);
    }
    groups.firsts[total] = i;
    total += differs;
    if (groups.inverse != nullptr) groups.inverse[index] = total - 1;
    previous = index;
  }
  for (int64_t i = 0; i < total && groups.counts != nullptr; ++i) {
    groups.counts[i] =
        (i + 1 < total ? groups.firsts[i + 1] : count) - groups.firsts[i];
  }
  return total;
}

template <typename T>
int64_t GroupBySorting(Run run, View<const T> slices, Groups groups) {
  const Entries entries(run, slices.size(0));
  const T* const data = slices.data();
  const int64_t count = entries.size();
  const int64_t length = slices.size(1);
  for (int64_t i = 0; i < count; ++i) entries[i].index = i;
  // The sort is stable, so sorting by the last column first gives lexicographic
  // order.
  for (int64_t column = length - 1; column >= 0; --column) {
    for (int64_t i = 0; i < count; ++i)
      entries[i].key = KeyOf(data[entries[i].index * length + column]);
    entries.Sort();
  }
  const int64_t total = GroupNeighbors(
      slices, [&](int64_t i) { return entries[i].index; }, groups);
  for (int64_t i = 0; i < total; ++i)
    groups.firsts[i] = entries[groups.firsts[i]].index;
  return total;
}

// Groups integers, such as labels, by a table with a place for each number from
// the least to the greatest. Returns 0 if that table would be too large.
template <typename T>
int64_t GroupByCounting(Run run, const T* values, int64_t count,
                        Groups groups) {
  T least = values[0];
  T most = values[0];
  for (int64_t i = 0; i < count; ++i) {
    least = values[i] < least ? values[i] : least;
    most = values[i] > most ? values[i] : most;
  }
  const auto distance = [least](T value) {
    return static_cast<uint64_t>(value) - static_cast<uint64_t>(least);
  };
  const uint64_t last = distance(most);
  if (std::cmp_greater_equal(last, count)) return 0;
  struct Bin {
    int64_t first;
    int64_t count;
  };
  Bin* const bins = run.Scratch<Bin>(static_cast<int64_t>(last) + 1);
  std::fill_n(bins, last + 1, Bin{});
  // Another stream could have changed the values since they were measured.
  const auto bin_of = [=](int64_t i) -> Bin& {
    return bins[std::min(distance(values[i]), last)];
  };
  for (int64_t i = count - 1; i >= 0; --i) {
    Bin& bin = bin_of(i);
    bin.first = i;
    ++bin.count;
  }
  int64_t total = 0;
  for (Bin* bin = bins; bin <= bins + last; ++bin) {
    if (bin->count == 0) continue;
    if (groups.counts != nullptr) groups.counts[total] = bin->count;
    // From here on, a bin holds the number of its group.
    groups.firsts[total] = std::exchange(bin->first, total);
    ++total;
  }
  for (int64_t i = 0; i < count && groups.inverse != nullptr; ++i)
    groups.inverse[i] = bin_of(i).first;
  return total;
}

// Returns the number of groups.
template <Grouping kGrouping, typename T>
int64_t NumberGroups(Run run, View<const T> slices, Groups groups) {
  // A tensor without rows may still have a huge number of columns.
  if (slices.size(0) == 0) return 0;
  if constexpr (kGrouping == Grouping::kConsecutive) {
    return GroupNeighbors(slices, std::identity(), groups);
  } else {
    int64_t total = 0;
    if constexpr (std::is_integral_v<T>) {
      if (slices.size(1) == 1)
        total = GroupByCounting(run, slices.data(), slices.size(0), groups);
    }
    return total > 0 ? total : GroupBySorting(run, slices, groups);
  }
}

// Returns the distinct slices along `dim`, the group of each slice, and the
// size of each group. A result that is not requested is empty.
template <Grouping kGrouping>
std::array<Tensor, 3> UniqueSlices(Call call, Tensor self, int64_t dim,
                                   bool return_inverse = true,
                                   bool return_counts = true) {
  if (self.rank() == 0) {
    call.Fail(kCardlessIndexError, "Dimension specified as ", dim,
              " but tensor has no dimensions");
  }
  const int axis = call.WrapDim(dim, self.rank());
  const int64_t count = self.size(axis);
  Shape order = {axis};
  int64_t length = 1;
  for (int d = 0; d < self.rank(); ++d) {
    if (d == axis) continue;
    order.push_back(d);
    length *= self.size(d);
  }
  call.Check(length > 0,
             "There are 0 sized dimensions, and they aren't selected, so "
             "unique cannot be applied");
  const Tensor slices = call.Reshape(self.Arrange(order), {count, length});
  const Tensor inverse =
      call.Temporary(kCardlessI64, {return_inverse ? count : 0});
  const Tensor firsts = call.Temporary(kCardlessI64, {count});
  const Tensor counts =
      call.Temporary(kCardlessI64, {return_counts ? count : 0});
  const Tensor total = call.Temporary(kCardlessI64, {});
  const auto kernel = [=](Run run, View<const void> slices,
                          View<int64_t> inverse, View<int64_t> firsts,
                          View<int64_t> counts, View<int64_t> total) {
    const Groups groups = {return_inverse ? inverse.data() : nullptr,
                           firsts.data(),
                           return_counts ? counts.data() : nullptr};
    VisitDtype(slices.dtype(), [&]<typename T>() {
      *total.data() = NumberGroups<kGrouping, T>(run, slices.abi(), groups);
    });
  };
  Launch(call, kernel, Reads(slices), Writes(inverse), Updates(firsts),
         Updates(counts), Writes(total));
  const int64_t groups = call.ReadCount(total, count);
  return {Invoke(call, "aten::index_select", self, axis,
                 firsts.Narrow(0, 0, groups)),
          inverse,
          return_counts ? call.Copy(call.Temporary(kCardlessI64, {groups}),
                                    counts.Narrow(0, 0, groups))
                        : counts};
}

// Like UniqueSlices(), but for single elements.
template <Grouping kGrouping>
std::array<Tensor, 3> UniqueElements(Call call, Tensor self,
                                     bool return_inverse, bool return_counts) {
  const auto [values, inverse, counts] = UniqueSlices<kGrouping>(
      call, call.Flatten(self), 0, return_inverse, return_counts);
  return {values,
          return_inverse
              ? inverse.Strided(self.sizes(), self.sizes().ContiguousStrides())
              : inverse,
          counts};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SORTING_UNIQUE_H_
