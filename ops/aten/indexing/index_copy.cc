#include <cstdint>

#include "core/plugin/export.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct IndexCopy {
  static constexpr auto kOp = "aten::index_copy";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor source) {
    const Tensor result = Updatable(call, self);
    const Selection selection =
        SelectSlices(call, result, dim, index, {}, kLongIndex);
    if (source.rank() > 0 && self.rank() > 0 && source.rank() != self.rank()) {
      call.Fail(kCardlessIndexError,
                "the dimensionality must match, but the source's is ",
                source.rank(), " and the destination's ", self.rank());
    }
    source = AsVector(Uploaded(call, source));
    const int axis = selection.axis.dim;
    if (axis < source.rank() && source.size(axis) != index.numel()) {
      call.Fail(kCardlessIndexError, "Number of indices (", index.numel(),
                ") should be equal to source.size(dim) (", source.size(axis),
                ")");
    }
    return Scatter(call, selection, result,
                   SourceSlices(call, selection, AsVector(self), source));
  }
};

}  // namespace

CARDLESS_EXPORT(IndexCopy);

}  // namespace cardless
