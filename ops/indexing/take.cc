#include "core/plugin/export.h"
#include "ops/indexing/axis.h"
#include "ops/indexing/operands.h"
#include "ops/indexing/selection.h"
#include "ops/indexing/slices.h"

namespace cardless {
namespace {

struct Take {
  static constexpr auto kOp = "aten::take";
  static Tensor Plan(Call call, Tensor self, Tensor index) {
    call.CheckApart();
    CheckIndexDtype(call, index, kLongIndex);
    if (self.numel() == 0 && index.numel() > 0)
      call.Fail(kCardlessIndexError, "tried to take from an empty tensor");
    const Tensor table = call.Flatten(self);
    return Gather(call, SelectLeading(call, table, index, kPythonIndices),
                  table);
  }
};

}  // namespace

CARDLESS_EXPORT(Take);

}  // namespace cardless
