#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/common/words.h"

namespace cardless {
namespace {

// For each i in turn, fills the ranges [start[i, j], end[i, j]) along `axis`
// with value[i]. If `axis` is the last of several dimensions, range j applies
// only to self[j].
struct MaskedFillRange {
  static constexpr auto kOp = "npu::npu_masked_fill_range";
  static constexpr auto kSignature =
      "(Tensor self, Tensor start, Tensor end, Tensor value, int axis=-1) -> "
      "Tensor";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor self, Tensor start, Tensor end,
                     Tensor value, int64_t axis) {
    AcceptRanks(call, "self", self, 1, kCardlessMaxRank);
    AcceptRange(call, "axis", axis, -self.rank(), self.rank() - 1);
    AcceptRank(call, "start", start, 2);
    AcceptDtypes(call, "start", start, kAnyIndex);
    AcceptShape(call, "end", end, start.sizes());
    AcceptDtypes(call, "end", end, kAnyIndex);
    AcceptShape(call, "value", value, {start.size(0)});
    const int dim = call.WrapDim(axis, self.rank());
    const bool by_sample = dim > 0 && dim == self.rank() - 1;
    call.Check(!by_sample || start.size(1) <= self.size(0), "`start` has ",
               start.size(1), " columns, but `self` only ", self.size(0),
               " samples");
    const Tensor result =
        call.Copy(call.Result(0, self.dtype(), self.sizes()), self);
    if (result.numel() == 0) return result;

    VisitWord(self.dtype(), [&]<typename Word>() {
      Launch(
          call,
          [by_sample](Run run, View<Word> lines, View<const int64_t> start,
                      View<const int64_t> end, View<const Word> value) {
            const int64_t length = lines.size(-1);
            const int64_t lines_per_sample = lines.rows() / lines.size(0);
            run.ForEach(lines.rows(), length, [&](int64_t index) {
              const Row<Word> line = lines.row(index);
              const int64_t first = by_sample ? index / lines_per_sample : 0;
              const int64_t last =
                  std::min(start.size(1), by_sample ? first + 1 : INT64_MAX);
              for (int64_t i = 0; i < start.size(0); ++i) {
                for (int64_t j = first; j < last; ++j) {
                  const int64_t stop = std::min<int64_t>(end.row(i)[j], length);
                  for (int64_t k = std::max<int64_t>(start.row(i)[j], 0);
                       k < stop; ++k)
                    line[k] = value.row(0)[i];
                }
              }
            });
          },
          Updates(result.MoveLast(dim)), Reads(call.Cast(start, kCardlessI64)),
          Reads(call.Cast(end, kCardlessI64)),
          Reads(call.Cast(value, self.dtype())));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(MaskedFillRange);

}  // namespace cardless
