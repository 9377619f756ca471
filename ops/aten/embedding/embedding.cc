#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/embedding/rows.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"
#include "ops/lib/indexing/slices.h"

namespace cardless {
namespace {

struct Embedding {
  static constexpr auto kOp = "aten::embedding";
  static constexpr bool kOnlyMoves = true;
  // The three unnamed options affect only the gradient.
  static Tensor Plan(Call call, Tensor weight, Tensor indices,
                     int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/,
                     bool /*sparse*/) {
    CheckTable(call, weight);
    CheckIndexDtype(call, indices, kAnyIndex);
    return Gather(call, SelectLeading(call, weight, indices, kSliceIndices),
                  weight);
  }
};

}  // namespace

CARDLESS_EXPORT(Embedding);

}  // namespace cardless
