#include "core/plugin/export.h"
#include "ops/aten/indexing/subscript.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
namespace {

struct Index {
  static constexpr auto kOp = "aten::index.Tensor";
  static constexpr auto kHostArguments = "indices";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, List<Tensor> indices) {
    return Gather(call, Subscript(call, self, indices).Select(), self);
  }
};

}  // namespace

CARDLESS_EXPORT(Index);

}  // namespace cardless
