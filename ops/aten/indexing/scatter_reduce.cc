#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/indexing/elements.h"
#include "ops/aten/indexing/reduce_at.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

struct ScatterReduce {
  static constexpr auto kOp = "aten::scatter_reduce.two";
  // The reductions amax and amin only select values. The flag covers every
  // call, so the other reductions are not saturated either.
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor src, Text reduce, bool include_self) {
    const Tensor result = ContiguousResult(call, self);
    const Selection selection = SelectAlong(call, result, dim, index);
    return ReductionAt(call, selection, result, include_self)
        .Apply(reduce, ScatteredPart(call, self, index, src));
  }
};

}  // namespace

CARDLESS_EXPORT(ScatterReduce);

}  // namespace cardless
