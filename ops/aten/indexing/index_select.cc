#include <cstdint>

#include "core/plugin/export.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct IndexSelect {
  static constexpr auto kOp = "aten::index_select";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index) {
    call.CheckApart();
    // The type of the CPU's error for a bad index depends on the dimension.
    const IndexRule rule =
        call.WrapDim(dim, self.rank()) == 1 ? kScatterIndices : kSliceIndices;
    const Selection selection = SelectSlices(call, self, dim, index, rule);
    call.Check(selection.axis.size > 0 || index.numel() == 0,
               "self indexing axis dim should be positive");
    if (self.rank() > 0) return Gather(call, selection, self);
    call.Check(index.numel() == 1,
               "Index to scalar can have only 1 value, got ", index.numel(),
               " value(s)");
    const Tensor result = call.Result(0, self.dtype(), {});
    GatherInto(call, AsVector(result), selection, self);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(IndexSelect);

}  // namespace cardless
