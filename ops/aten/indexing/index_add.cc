#include <cstdint>

#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/indexing/accumulate.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct IndexAdd {
  static constexpr auto kOp = "aten::index_add";
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor source, Value alpha) {
    const Tensor result = Updatable(call, self);
    // For a bad index the CPU raises an IndexError if `self` is a vector, and
    // otherwise the RuntimeError of scatter.
    const Selection selection =
        SelectSlices(call, result, dim, index,
                     self.rank() > 1 ? kScatterIndices : kSliceIndices);
    Tensor terms = SourceSlices(call, selection, self, source);
    if (alpha.number() != 1) {
      terms = Invoke(call, "aten::mul.Tensor", terms,
                     Filled(call, self.dtype(), {}, alpha));
    }
    return Scatter<Accumulate>(call, selection, result, terms);
  }
};

}  // namespace

CARDLESS_EXPORT(IndexAdd);

}  // namespace cardless
