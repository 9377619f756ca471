#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/export.h"
#include "ops/aten/sorting/ranking.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

struct Sort {
  static constexpr auto kOp = "aten::sort.stable";
  static constexpr bool kOnlyMoves = true;
  // The sort is always stable, so `stable` does not matter.
  static std::array<Tensor, 2> Plan(Call call, Tensor self,
                                    std::optional<bool> /*stable*/, int64_t dim,
                                    bool descending) {
    const int axis = call.WrapDim(dim, self.rank());
    const Tensor values = call.ResultLike(0, self.dtype(), self);
    const Tensor indices = call.ResultLike(1, kCardlessI64, self);
    PickFromRows(call, self.MoveLast(axis), values.MoveLast(axis),
                 indices.MoveLast(axis), descending,
                 [](const Entries& entries, int64_t /*nans*/) {
                   entries.Sort();
                   return 0;
                 });
    return {values, indices};
  }
};

}  // namespace

CARDLESS_EXPORT(Sort);

}  // namespace cardless
