// The launch behind sort, topk, kthvalue, median and mode, which all return
// some elements of each row and their indices.

#ifndef CARDLESS_OPS_ATEN_SORTING_RANKING_H_
#define CARDLESS_OPS_ATEN_SORTING_RANKING_H_

#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/words.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct LoadWholeRow {
  int64_t operator()(const Entries& entries, Layout rows, int64_t row,
                     bool descending) const {
    return entries.Load(rows, row, descending);
  }
};

// Fills each row of `values` and `indices` from the same row of `rows`.
// `choose(entries, nans)` has to move the wanted entries next to each other,
// and return the place of the first. `load` may leave out entries that cannot
// be wanted.
template <typename Choose, typename Load = LoadWholeRow>
void PickFromRows(Call call, Tensor rows, Tensor values, Tensor indices,
                  bool descending, Choose choose, Load load = {}) {
  if (values.numel() == 0) return;
  const auto kernel = [=](Run run, View<const void> rows, View<void> values,
                          View<int64_t> indices) {
    const int64_t count = indices.size(-1);
    const int64_t cost = 4 * rows.size(-1);
    run.ForRanges(rows.rows(), cost, [&](int64_t begin, int64_t end) {
      const Entries room(run, rows.size(-1));
      for (int64_t row = begin; row < end; ++row) {
        Entries entries = room;
        const int64_t nans = load(entries, rows, row, descending);
        const Entry* chosen = &entries[choose(entries, nans)];
        const Row<int64_t> positions = indices.row(row);
        VisitWord(rows.dtype(), [&]<typename Word>() {
          const Row<const Word> from = View<const Word>(rows.abi()).row(row);
          const Row<Word> to = View<Word>(values.abi()).row(row);
          for (int64_t i = 0; i < count; ++i) {
            positions[i] = chosen[i].index;
            to[i] = from[chosen[i].index];
          }
        });
      }
    });
  };
  Launch(call, kernel, Reads(rows), Writes(values), Writes(indices));
}

// Like PickFromRows(), but picks one element along `dim`, and shapes the
// results as a reduction does.
std::array<Tensor, 2> PickOne(Call call, Tensor self, int64_t dim, bool keepdim,
                              auto choose) {
  const int axis = call.WrapDim(dim, self.rank());
  const Tensor rows = self.MoveLast(axis);
  if (rows.size(-1) == 0) {
    call.Fail(kCardlessIndexError, "Expected reduction dim ", axis,
              " to have non-zero size");
  }
  const Shape others = rows.sizes().First(rows.rank() - 1);
  const Shape sizes = keepdim && self.rank() > 0
                          ? others.First(axis) + Shape{1} + others.From(axis)
                          : others;
  const Tensor values = call.Result(0, self.dtype(), sizes);
  const Tensor indices = call.Result(1, kCardlessI64, sizes);
  const Shape column = others + Shape{1};
  const Shape strides = column.ContiguousStrides();
  PickFromRows(call, rows, values.Strided(column, strides),
               indices.Strided(column, strides), /*descending=*/false, choose);
  return {values, indices};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SORTING_RANKING_H_
