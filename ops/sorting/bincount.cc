#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/indexing/operands.h"

namespace cardless {
namespace {

void CountBins(Run run, View<const int64_t> values, View<int64_t> bins) {
  const Row<const int64_t> row = values.row(0);
  int64_t greatest = -1;
  for (int64_t i = 0; i < values.size(0); ++i) {
    if (row[i] < 0 || row[i] == INT64_MAX) {
      return run.Fail(kCardlessRuntimeError,
                      "bincount only supports 1-d non-negative integral inputs "
                      "that have not overflowed, but got ",
                      row[i]);
    }
    greatest = row[i] > greatest ? row[i] : greatest;
  }
  *bins.data() = greatest + 1;
}

struct Bincount {
  static constexpr auto kOp = "aten::bincount";
  static Tensor Plan(Call call, Tensor self, Tensor weights,
                     int64_t minlength) {
    call.CheckDtype(kIntegers, self.dtype());
    call.Check(minlength >= 0, "minlength should be >= 0");
    call.Check(self.rank() == 1,
               "bincount only supports 1-d non-negative integral inputs");
    if (self.numel() == 0) return Filled(call, kCardlessI64, {minlength}, 0);
    call.Check(!weights || weights.sizes() == self.sizes(),
               "weights should be 1-d and have the same length as input");

    const Tensor values = call.Cast(self, kCardlessI64);
    const Tensor needed = call.Temporary(kCardlessI64, {});
    Launch(
        call, [](Run run, auto... views) { CountBins(run, views...); },
        Reads(values), Writes(needed));
    const int64_t bins = call.ReadCount(needed, INT64_MAX);
    const Tensor terms =
        !weights ? Filled(call, kCardlessI64, {}, 1).Expand(self.sizes())
        : weights.dtype() == kCardlessF32 ? weights
                                          : call.Cast(weights, kCardlessF64);
    return Invoke(
        call, "aten::scatter_add_",
        Filled(call, terms.dtype(), {bins > minlength ? bins : minlength}, 0),
        0, values, terms);
  }
};

}  // namespace

CARDLESS_EXPORT(Bincount);

}  // namespace cardless
