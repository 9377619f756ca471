// A scatter that adds to the table instead of overwriting it.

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
  static void Apply(Register<float>& totals, Register<float> terms) {
    totals += terms;
  }
};

// `Scatter<Accumulate>` adds the source to the table. If the loops would round
// an fp16 or bf16 table after each addition, it is summed in an fp32 copy,
// unless it is not contiguous or copying would cost far more than the scatter.
struct Accumulate {
  static void Queue(Call call, const Selection& selection, Tensor table,
                    Tensor source) {
    Tensor totals = table;
    if (IsFloat(table.dtype()) && SizeOf(table.dtype()) == 2 &&
        table.is_contiguous() && table.numel() / 4 < source.numel() &&
        !SelectionWalk(selection, source, {}).RoundsOnce()) {
      // The copy has exactly the table's strides, because the selection was
      // built from them.
      totals = call.Copy(
          call.Temporary(kCardlessF32, table.sizes(), table.strides()), table);
      source = call.Cast(source, kCardlessF32);
    }
    VisitDtype(totals.dtype(), [&]<typename T>() {
      LaunchLines<Direction::kToTable>(call, selection, totals, source,
                                       PairKernels::Of<AddTo, T>());
    });
    if (totals.dtype() != table.dtype()) call.Copy(table, totals);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_INDEXING_ACCUMULATE_H_
