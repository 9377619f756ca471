#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/wide_dtypes.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

template <typename T>
void CountBins(Run run, View<const T> values, View<int64_t> bins) {
  const T* const data = values.data();
  const int64_t count = values.size(0);
  T least = 0;
  T greatest = 0;
  for (int64_t i = 0; i < count; ++i) {
    least = data[i] < least ? data[i] : least;
    greatest = data[i] > greatest ? data[i] : greatest;
  }
  const auto worst = CastElement<int64_t>(least < 0 ? least : greatest);
  if (worst < 0 || worst == INT64_MAX) {
    return run.Fail(kCardlessRuntimeError,
                    "bincount only supports 1-d non-negative integral inputs "
                    "that have not overflowed, but got ",
                    worst);
  }
  *bins.data() = worst + 1;
}

template <typename T, typename Term>
void Tally(View<const T> values, View<const Term> terms, View<Term> bins) {
  const T* const value = values.data();
  const Row<const Term> term = terms.row(0);
  Term* const totals = bins.data();
  const int64_t count = values.size(0);
  const uint64_t size = bins.size(0);
  for (int64_t i = 0; i < count; ++i) {
    // The bounds are checked, because another stream could have changed the
    // values since the bins were counted.
    const uint64_t bin = CastElement<int64_t>(value[i]);
    if (bin < size) totals[bin] += term[i];
  }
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

    self = call.Flatten(self);
    const Tensor needed = call.Temporary(kCardlessI64, {});
    call.Dispatch<kIntegers>(self.dtype(), [&]<typename T>() {
      Launch(
          call, [](Run run, auto... views) { CountBins<T>(run, views...); },
          Reads(self), Writes(needed));
    });
    const int64_t count = call.ReadCount(needed, INT64_MAX);
    const Tensor terms =
        !weights ? Filled(call, kCardlessI64, {}, 1).Expand(self.sizes())
        : weights.dtype() == kCardlessF32 ? weights
                                          : call.Cast(weights, kCardlessF64);
    const Tensor bins =
        Filled(call, terms.dtype(), {count > minlength ? count : minlength}, 0);
    call.Dispatch<kIntegers>(self.dtype(), [&]<typename T>() {
      call.Dispatch<kWideNumbers>(terms.dtype(), [&]<typename Term>() {
        Launch(
            call, [](Run, auto... views) { Tally<T, Term>(views...); },
            Reads(self), Reads(terms), Updates(bins));
      });
    });
    return bins;
  }
};

}  // namespace

CARDLESS_EXPORT(Bincount);

}  // namespace cardless
