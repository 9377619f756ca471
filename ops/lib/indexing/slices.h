// Builds the Selections in which one index chooses a whole slice, as in
// index_select, index_add and embedding.

#ifndef CARDLESS_OPS_LIB_INDEXING_SLICES_H_
#define CARDLESS_OPS_LIB_INDEXING_SLICES_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Selects the slices of `table` along `dim` that the vector `index` lists.
inline Selection SelectSlices(Call call, Tensor table, int64_t dim,
                              Tensor index, IndexRule rule,
                              DtypeSet index_dtypes = kAnyIndex) {
  const int axis = call.WrapDim(dim, table.rank());
  if (index.rank() > 1) {
    call.Fail(kCardlessIndexError,
              "Index is supposed to be a vector, but has the shape ",
              index.sizes());
  }
  CheckIndexDtype(call, index, index_dtypes);
  table = AsVector(table);
  Shape order = Shape::Filled(table.rank(), Tensor::kNewDim);
  order[axis] = 0;
  Selection selection = {table.sizes(), table.strides(),
                         AsVector(LongIndex(call, index)).Arrange(order),
                         Axis::Of(table, axis, rule)};
  selection.sizes[axis] = index.numel();
  selection.strides[axis] = 0;
  return selection;
}

// Selects slices along the first dimension of `table`, by an index of any
// shape.
inline Selection SelectLeading(Call call, Tensor table, Tensor index,
                               IndexRule rule) {
  index = LongIndex(call, index);
  const Shape trailing = Shape::Filled(table.rank() - 1, 1);
  return {index.sizes() + table.sizes().From(1),
          Shape::Filled(index.rank(), 0) + table.strides().From(1),
          index.Strided(index.sizes() + trailing, index.strides() + trailing),
          Axis::Of(table, 0, rule)};
}

// Checks that `source` has one slice for each selected slice of `self`, and
// returns it in the form that Scatter() takes.
inline Tensor SourceSlices(Call call, const Selection& selection, Tensor self,
                           Tensor source) {
  call.CheckSameDtype(self, source);
  call.Check(source.rank() == self.rank() &&
                 AsVector(source).sizes() == selection.sizes,
             "source tensor shape must match self tensor shape, but for the "
             "Number of indices in dimension ",
             selection.axis.dim, ": expected ", selection.sizes, ", but got ",
             source.sizes());
  return AsVector(Uploaded(call, source));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_SLICES_H_
