#include <array>
#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/sorting/ranking.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

struct Kthvalue {
  static constexpr auto kOp = "aten::kthvalue";
  static constexpr bool kOnlyMoves = true;
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t k,
                                    int64_t dim, bool keepdim) {
    call.CheckDtype(kNumbers, self.dtype());
    call.CheckApart();
    const int axis = call.WrapDim(dim, self.rank());
    const int64_t length = self.MoveLast(axis).size(-1);
    // PickOne() reports an empty dimension, as an IndexError.
    call.Check(length == 0 || (k >= 1 && k <= length),
               "selected number k out of range for dimension ", axis, ": ", k,
               " of ", length);
    return PickOne(call, self, dim, keepdim,
                   [k](const Entries& entries, int64_t /*nans*/) {
                     entries.SortPlaces(k - 1, k);
                     return k - 1;
                   });
  }
};

}  // namespace

CARDLESS_EXPORT(Kthvalue);

}  // namespace cardless
