// Builds the Selections in which each element has its own index, as in gather
// and scatter.

#ifndef CARDLESS_OPS_ATEN_INDEXING_ELEMENTS_H_
#define CARDLESS_OPS_ATEN_INDEXING_ELEMENTS_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Selects the elements of `table` whose coordinate along `dim` is given by
// `index`.
inline Selection SelectAlong(Call call, Tensor table, int64_t dim, Tensor index,
                             IndexRule rule = kScatterIndices) {
  const int axis = call.WrapDim(dim, table.rank());
  Selection selection = {index.sizes(), Shape::Filled(index.rank(), 0),
                         LongIndex(call, index), Axis::Of(table, axis, rule)};
  if (index.numel() == 0) return selection;
  CheckIndexDtype(call, index, kAnyIndex);
  call.Check(AsVector(index).rank() == AsVector(table).rank(),
             "Index tensor must have the same number of dimensions as input "
             "tensor, but the shapes are ",
             index.sizes(), " and ", table.sizes());
  for (int d = 0; d < index.rank(); ++d) {
    if (d == axis) continue;
    call.Check(index.size(d) <= table.size(d),
               "Size does not match at dimension ", d, " expected index ",
               index.sizes(), " to be no larger than self ", table.sizes(),
               " apart from dimension ", axis);
    selection.strides[d] = table.stride(d);
  }
  return selection;
}

// Checks `src`, and returns the part of it that has the shape of `index`. A
// scatter reads only that part.
inline Tensor ScatteredPart(Call call, Tensor self, Tensor index, Tensor src) {
  call.Check(self.dtype() == src.dtype(),
             "Expected self.dtype to be equal to src.dtype, but got ",
             self.dtype(), " and ", src.dtype());
  if (index.numel() == 0) return call.Temporary(src.dtype(), index.sizes());
  const Shape wanted = AsVector(index).sizes();
  const Tensor source = AsVector(Uploaded(call, src));
  call.Check(wanted.size() == source.rank(),
             "Index tensor must have the same number of dimensions as src "
             "tensor, but the shapes are ",
             index.sizes(), " and ", src.sizes());
  for (int d = 0; d < source.rank(); ++d) {
    call.Check(wanted[d] <= source.size(d), "Expected index ", index.sizes(),
               " to be no larger than src ", src.sizes());
  }
  return source.Strided(index.sizes(), source.strides().First(index.rank()));
}

// This is the plan of scatter and scatter_add.
template <typename Op>
struct ScatterAlong {
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor src) {
    const Tensor result = Updatable(call, self);
    const Selection selection = SelectAlong(call, result, dim, index);
    return Scatter<Op>(call, selection, result,
                       ScatteredPart(call, self, index, src));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_INDEXING_ELEMENTS_H_
