// The variants of `unique`, which all group the equal slices of a tensor.

#ifndef CARDLESS_OPS_ATEN_SORTING_UNIQUE_H_
#define CARDLESS_OPS_ATEN_SORTING_UNIQUE_H_

#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// kConsecutive groups only adjacent slices. kSorted groups all equal slices,
// and sorts the groups.
enum class Grouping : uint8_t { kConsecutive, kSorted };

// Stores the order of the rows of `slices` in `entries`. A key is set to 1 if
// its row differs from the previous one, and otherwise to 0. A NaN equals
// nothing.
template <Grouping kGrouping, typename T>
void OrderSlices(const Entries& entries, View<const T> slices) {
  const int64_t count = entries.size();
  // A tensor without rows may still have a huge number of columns.
  if (count == 0) return;
  const int64_t length = slices.size(1);
  const auto slice = [&, data = slices.data()](int64_t i) {
    return data + entries[i].index * length;
  };
  for (int64_t i = 0; i < count; ++i) entries[i].index = i;
  if constexpr (kGrouping == Grouping::kSorted) {
    // The sort is stable, so sorting by the last column first gives
    // lexicographic order.
    for (int64_t column = length - 1; column >= 0; --column) {
      for (int64_t i = 0; i < count; ++i)
        entries[i].key = KeyOf(slice(i)[column]);
      entries.Sort();
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    bool differs = i == 0;
    for (int64_t column = 0; column < length && !differs; ++column)
      differs = slice(i)[column] != slice(i - 1)[column];
    entries[i].key = differs;
  }
}

// Numbers the groups. `inverse` gets the group of each slice, `firsts` and
// `counts` get the first slice and the size of each group, and `total` gets the
// number of groups.
template <Grouping kGrouping>
void NumberGroups(Run run, View<const void> slices, View<int64_t> inverse,
                  View<int64_t> firsts, View<int64_t> counts,
                  View<int64_t> total) {
  const Entries entries(run, slices.size(0));
  VisitDtype(slices.dtype(), [&]<typename T>() {
    OrderSlices<kGrouping, T>(entries, slices.abi());
  });
  int64_t groups = 0;
  for (int64_t i = 0; i < entries.size(); ++i) {
    if (entries[i].key != 0) {
      firsts.data()[groups] = entries[i].index;
      counts.data()[groups++] = 0;
    }
    inverse.data()[entries[i].index] = groups - 1;
    ++counts.data()[groups - 1];
  }
  *total.data() = groups;
}

// Returns the distinct slices along `dim`, the group of each slice, and the
// size of each group.
template <Grouping kGrouping>
std::array<Tensor, 3> UniqueSlices(Call call, Tensor self, int64_t dim) {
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
  const Tensor inverse = call.Temporary(kCardlessI64, {count});
  const Tensor firsts = call.Temporary(kCardlessI64, {count});
  const Tensor counts = call.Temporary(kCardlessI64, {count});
  const Tensor total = call.Temporary(kCardlessI64, {});
  Launch(
      call,
      [](Run run, auto... views) { NumberGroups<kGrouping>(run, views...); },
      Reads(slices), Writes(inverse), Updates(firsts), Updates(counts),
      Writes(total));
  const int64_t groups = call.ReadCount(total, count);
  return {Invoke(call, "aten::index_select", self, axis,
                 firsts.Narrow(0, 0, groups)),
          inverse,
          call.Copy(call.Temporary(kCardlessI64, {groups}),
                    counts.Narrow(0, 0, groups))};
}

// Like UniqueSlices(), but for single elements. A result that is not requested
// is empty.
template <Grouping kGrouping>
std::array<Tensor, 3> UniqueElements(Call call, Tensor self,
                                     bool return_inverse, bool return_counts) {
  const auto [values, inverse, counts] =
      UniqueSlices<kGrouping>(call, call.Flatten(self), 0);
  return {values,
          return_inverse
              ? inverse.Strided(self.sizes(), self.sizes().ContiguousStrides())
              : call.Temporary(kCardlessI64, {0}),
          return_counts ? counts : call.Temporary(kCardlessI64, {0})};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SORTING_UNIQUE_H_
