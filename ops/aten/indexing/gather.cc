#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/indexing/elements.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
namespace {

struct GatherAlong {
  static constexpr auto kOp = "aten::gather";
  static constexpr bool kOnlyMoves = true;
  // `sparse_grad` matters only to autograd.
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     bool /*sparse_grad*/) {
    call.CheckApart();
    return Gather(call, SelectAlong(call, self, dim, index), self);
  }
};

}  // namespace

CARDLESS_EXPORT(GatherAlong);

}  // namespace cardless
