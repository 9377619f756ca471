#include "core/plugin/export.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct Take {
  static constexpr auto kOp = "aten::take";
  static constexpr bool kOnlyMoves = true;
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
