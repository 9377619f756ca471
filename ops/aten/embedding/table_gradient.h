// Computes the dense gradient of an embedding table from the gradients of its
// lookups.

#ifndef CARDLESS_OPS_ATEN_EMBEDDING_TABLE_GRADIENT_H_
#define CARDLESS_OPS_ATEN_EMBEDDING_TABLE_GRADIENT_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/embedding/rows.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Lookup i read row `ids[i]` of the table. Its gradient is row `sources[i]` of
// `grad`, times `scales[i]`. Without `sources` the row is i, and without
// `scales` the factor is 1.
struct Lookups {
  Tensor grad;
  Tensor ids;
  Tensor sources;
  // The scales have the compute dtype of `grad`.
  Tensor scales;
};

struct TableOptions {
  int64_t rows;
  int64_t padding_idx;
  bool scale_grad_by_freq;
};

// Sums the gradients of each row. `lookups` is sorted by id, which gives each
// row to one thread and fixes the order of its terms.
template <typename T>
void SumByRow(Run run, TableOptions options, const Entries& lookups,
              View<const T> grad, const int64_t* sources,
              View<const LaneOf<T>> scales, View<T> table) {
  const int64_t width = table.size(1);
  const Axis grad_rows = Axis::Of(grad, 0, {});
  const int64_t cost = width * (1 + lookups.size() / options.rows);
  run.ForRanges(options.rows, cost, [&](int64_t begin, int64_t end) {
    RowSum<T> sum(run, width);
    __builtin_memset(static_cast<void*>(table.data() + begin * width), 0,
                     (end - begin) * width * sizeof(T));
    const int64_t last = lookups.LowerBound(end);
    for (int64_t i = lookups.LowerBound(begin), first = i; i < last; ++i) {
      const auto [id, lookup] = lookups[i];
      if (id != options.padding_idx) {
        int64_t source = sources != nullptr ? sources[lookup] : lookup;
        if (!grad_rows.Resolve(run, source)) return;
        sum.Add(grad.Slice(source, 1), scales ? *scales.Slice(lookup, 1) : 1);
      }
      if (i + 1 < last && lookups[i + 1].key == id) continue;
      sum.Flush(table.data() + id * width,
                options.scale_grad_by_freq ? i + 1 - first : 1);
      first = i + 1;
    }
  });
}

inline Tensor TableGradient(Call call, Lookups lookups, TableOptions options) {
  const Dtype dtype = lookups.grad.dtype();
  call.CheckDtype(kFloats, dtype);
  const Tensor table =
      call.Result(0, dtype, {options.rows, lookups.grad.size(1)});
  const auto kernel = [options](Run run, View<const void> grad,
                                View<const int64_t> ids,
                                View<const int64_t> sources,
                                View<const void> scales, View<void> table) {
    const Entries sorted(run, ids.size(0));
    const Axis rows = Axis::Of(table, 0, kSliceIndices);
    for (int64_t i = 0; i < sorted.size(); ++i) {
      sorted[i] = {ids.data()[i], i};
      if (sorted[i].key == options.padding_idx) continue;
      if (!rows.Resolve(run, sorted[i].key)) return;
    }
    if (table.numel() == 0) return;
    sorted.Sort();
    VisitDtype<kFloats>(grad.dtype(), [&]<typename T>() {
      SumByRow<T>(run, options, sorted, grad.abi(),
                  sources ? sources.data() : nullptr, scales.abi(),
                  table.abi());
    });
  };
  Launch(call, kernel, Reads(DenseRows(call, lookups.grad)), Reads(lookups.ids),
         Reads(lookups.sources), Reads(lookups.scales), Writes(table));
  return table;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_EMBEDDING_TABLE_GRADIENT_H_
