// Scans whose result is the fold of the elements so far.

#ifndef CARDLESS_OPS_SCAN_RUNNING_H_
#define CARDLESS_OPS_SCAN_RUNNING_H_

#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/plugin/dims.h"
#include "core/plugin/kernel.h"
#include "ops/common/flat_output.h"
#include "ops/common/wide_dtypes.h"
#include "ops/scan/lines.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// `Fold` has kIdentity and Combine(a, b). The result has the dtype of `self`.
template <typename Fold, DtypeSet kAccepted>
Tensor RunningFold(Call call, Tensor self, int64_t dim) {
  const Lines lines(call, self, dim);
  call.CheckDtype(kAccepted, self.dtype());
  const Dtype type = WideType(self.dtype());
  const FlatOutput output(call, call.Result(0, self.dtype(), self.sizes()),
                          type);
  call.Dispatch<kAccepted & kWideNumbers>(type, [&]<typename T>() {
    // A long line would lose a float's digits, and integers have to wrap.
    using State = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    const auto kernel = [lines](Run run, View<const T> self, View<T> result) {
      lines.Scan(run, State{Fold::kIdentity},
                 [from = self.data(), to = result.data()](State& state,
                                                          int64_t at, int64_t) {
                   state = Fold::Combine(state, static_cast<State>(from[at]));
                   to[at] = static_cast<T>(state);
                 });
    };
    Launch(call, kernel, Reads(call.Flatten(call.Cast(self, type))),
           Writes(output.vector()));
  });
  return output.Finish();
}

// The plan of cumsum and cumprod.
template <typename Fold>
struct Cumulative {
  static Tensor Plan(Call call, Tensor self, int64_t dim,
                     std::optional<Dtype> dtype) {
    const Dtype natural = IsFloat(self.dtype()) ? self.dtype() : kCardlessI64;
    return RunningFold<Fold, kNumbers>(
        call, call.Cast(self, RequestedDtype(call, dtype, natural)), dim);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_SCAN_RUNNING_H_
