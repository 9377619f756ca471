#include <cstdint>

#include "core/plugin/export.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct IndexFillWithTensor {
  static constexpr auto kOp = "aten::index_fill_.int_Tensor";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor value) {
    call.Check(
        value.rank() == 0,
        "index_fill_ only supports a 0-dimensional value tensor, but got "
        "the shape ",
        value.sizes());
    if (index.dtype() != kCardlessI64)
      call.Fail(kCardlessIndexError, "Expected dtype int64 for index");
    call.Check(index.rank() <= 1, "Index has to be a vector/scalar");
    return Scatter(call, SelectSlices(call, self, dim, index, kPythonIndices),
                   self, call.Copy(call.Temporary(self.dtype(), {}), value));
  }
};

struct IndexFill {
  static constexpr auto kOp = "aten::index_fill_.int_Scalar";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Value value) {
    return IndexFillWithTensor::Plan(call, self, dim, index,
                                     Filled(call, self.dtype(), {}, value));
  }
};

}  // namespace

CARDLESS_EXPORT(IndexFillWithTensor, IndexFill);

}  // namespace cardless
