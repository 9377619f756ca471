#ifndef CARDLESS_OPS_ATEN_INDEXING_ACCUMULATE_H_
#define CARDLESS_OPS_ATEN_INDEXING_ACCUMULATE_H_

#include "core/plugin/kernel.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct AddTo {
  template <typename T>
  static void Apply(T& total, T term) {
    total = CastElement<T>(CastElement<LaneOf<T>>(total) +
                           CastElement<LaneOf<T>>(term));
  }
};

// `Scatter<Accumulate>` adds to the table. Halves are summed in a float copy of
// it, unless making that would dwarf the work. Then each sum is rounded.
struct Accumulate {
  static void Queue(Call call, const Selection& selection, Tensor table,
                    Tensor source) {
    Tensor totals = table;
    if (IsFloat(table.dtype()) && SizeOf(table.dtype()) == 2 &&
        table.is_contiguous() && table.numel() / 4 < source.numel()) {
      // With the table's very strides, which the selection depends on.
      totals = call.Copy(
          call.Temporary(kCardlessF32, table.sizes(), table.strides()), table);
      source = call.Cast(source, kCardlessF32);
    }
    LineKernel kernel = nullptr;
    VisitDtype(totals.dtype(),
               [&]<typename T>() { kernel = PairUp<AddTo, T>; });
    LaunchLines<Direction::kToTable>(call, selection, totals, source, kernel);
    if (totals.dtype() != table.dtype()) call.Copy(table, totals);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_INDEXING_ACCUMULATE_H_
