#include <array>
#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/sorting/ranking.h"
#include "ops/aten/sorting/shortlist.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

struct Topk {
  static constexpr auto kOp = "aten::topk";
  static constexpr bool kOnlyMoves = true;
  // The results are always sorted, which is also valid for `sorted=False`.
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t k,
                                    int64_t dim, bool largest,
                                    bool /*sorted*/) {
    const int axis = call.WrapDim(dim, self.rank());
    const Tensor rows = self.MoveLast(axis);
    call.Check(k >= 0 && k <= rows.size(-1),
               "selected index k out of range: ", k, " of ", rows.size(-1));
    call.Check(self.dtype() != kCardlessBool,
               "topk does not support bool dtypes");
    Shape sizes = self.sizes();
    if (self.rank() > 0) sizes[axis] = k;
    const Tensor values = call.Result(0, self.dtype(), sizes);
    const Tensor indices = call.Result(1, kCardlessI64, sizes);
    PickFromRows(
        call, rows, values.MoveLast(axis), indices.MoveLast(axis), largest,
        [k](const Entries& entries, int64_t /*nans*/) {
          entries.KeepFirst(k);
          return 0;
        },
        Shortlist(k));
    return {values, indices};
  }
};

}  // namespace

CARDLESS_EXPORT(Topk);

}  // namespace cardless
