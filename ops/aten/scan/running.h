// The inclusive scans cumsum, cumprod and logcumsumexp.

#ifndef CARDLESS_OPS_ATEN_SCAN_RUNNING_H_
#define CARDLESS_OPS_ATEN_SCAN_RUNNING_H_

#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/plugin/dims.h"
#include "core/plugin/kernel.h"
#include "ops/aten/scan/float_scan.h"
#include "ops/aten/scan/lines.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// `Operation` has kIdentity and Combine(a, b), which may take vectors too. The
// elements are cast to `dtype` before they are combined.
template <typename Operation, DtypeSet kAccepted>
Tensor InclusiveScan(Call call, Tensor self, int64_t dim, Dtype dtype) {
  const Lines lines(call, self, dim);
  call.CheckDtype(kAccepted, dtype);
  const Tensor result = call.Result(0, dtype, self.sizes());
  // An input that needs a copy is copied to the result and scanned in place, so
  // that no temporary takes up device memory.
  const bool is_ready = self.dtype() == dtype && self.is_contiguous();
  if (!is_ready) call.Copy(result, self);
  call.Dispatch<kAccepted>(dtype, [&]<typename T>() {
    // The state is a double, because a long line would lose precision in fp32.
    // For integers it is unsigned, so that overflow wraps around.
    using State = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    const auto kernel = [lines](Run run, View<const T> self, View<T> result) {
      if constexpr (std::is_same_v<LaneOf<T>, float> &&
                    requires(Register<double> x) {
                      Operation::Combine(x, x);
                    }) {
        // Too few lines would leave most lanes idle.
        if ((lines.inner() > 1 ? lines.inner() : lines.count()) >= 4)
          return ScanFloats<Operation>(run, lines, self.data(), result.data());
      }
      lines.Scan(run, State{Operation::kIdentity},
                 [from = self.data(), to = result.data()](State& state,
                                                          int64_t at, int64_t) {
                   const auto element = CastElement<LaneOf<T>>(from[at]);
                   state =
                       Operation::Combine(state, static_cast<State>(element));
                   to[at] = static_cast<T>(static_cast<LaneOf<T>>(state));
                 });
    };
    Launch(call, kernel, Reads(is_ready ? self : result), Writes(result));
  });
  return result;
}

// This is the plan of cumsum and cumprod.
template <typename Operation>
struct Cumulative {
  static Tensor Plan(Call call, Tensor self, int64_t dim,
                     std::optional<Dtype> dtype) {
    const Dtype natural = IsFloat(self.dtype()) ? self.dtype() : kCardlessI64;
    return InclusiveScan<Operation, kNumbers>(
        call, self, dim, RequestedDtype(call, dtype, natural));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SCAN_RUNNING_H_
