// The evenly spaced points that linspace and logspace share.

#ifndef CARDLESS_OPS_ATEN_CREATION_SPACING_H_
#define CARDLESS_OPS_ATEN_CREATION_SPACING_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/aten/creation/sequence.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Fills the destination with `transform` applied to `count` evenly spaced
// points. Each point is measured from the nearer end, so that both ends are
// exact.
Tensor TabulateSpaced(Call call, Value start, Value end, int64_t count,
                      auto transform) {
  call.Check(count >= 0, "number of steps must be non-negative");
  if (count <= 1) {
    const double only = transform(start.number());
    return Tabulate<kAnyDtype>(call, count, [only](int64_t) { return only; });
  }
  const Dtype dtype = call.Destination().dtype();
  call.CheckDtype(kNumbers, dtype);
  const auto first = Converted<double>(call, start, dtype);
  const auto last = Converted<double>(call, end, dtype);
  const double step = (last - first) / static_cast<double>(count - 1);
  return Tabulate<kNumbers>(call, count, [=](int64_t i) {
    // The multiply-add is fused as on the CPU, because the last bit can change
    // the result of truncating to an integer.
    const bool is_early = i < count / 2;
    const auto steps = static_cast<double>(is_early ? i : i - (count - 1));
    return transform(__builtin_fma(step, steps, is_early ? first : last));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CREATION_SPACING_H_
