#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/indexing/reduce_at.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct IndexReduce {
  static constexpr auto kOp = "aten::index_reduce";
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor source, Text reduce, bool include_self) {
    call.Check(reduce == "prod" || reduce == "mean" || reduce == "amax" ||
                   reduce == "amin",
               "Expected reduce to be one of prod, mean, amax or amin but got ",
               reduce);
    const Tensor result = ContiguousResult(call, self);
    const Selection selection =
        SelectSlices(call, result, dim, index, kSliceIndices);
    return ReductionAt(call, selection, result, include_self)
        .Apply(reduce, SourceSlices(call, selection, self, source));
  }
};

}  // namespace

CARDLESS_EXPORT(IndexReduce);

}  // namespace cardless
