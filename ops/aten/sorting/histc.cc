#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
namespace {

// If `min` equals `max`, the range of the values is used instead, provided that
// there are any.
template <typename T>
void FillHistogram(Run run, double min, double max, View<const T> values,
                   View<int64_t> counts) {
  const T* data = values.data();
  const int64_t length = values.size(0);
  if (min == max && length > 0) {
    min = max = data[0];
    for (int64_t i = 1; i < length && min == min; ++i) {
      if (!(data[i] >= min)) min = data[i];
      if (data[i] > max) max = data[i];
    }
  }
  if (!__builtin_isfinite(min) || !__builtin_isfinite(max)) {
    return run.Fail(kCardlessRuntimeError, "range of [", min, ", ", max,
                    "] is not finite");
  }
  const auto low = static_cast<T>(min == max ? min - 1 : min);
  const auto high = static_cast<T>(min == max ? max + 1 : max);
  const int64_t bins = counts.size(0);
  const auto limit = static_cast<T>(bins);
  __builtin_memset(counts.data(), 0, bins * sizeof(int64_t));
  for (int64_t i = 0; i < length; ++i) {
    if (!(data[i] >= low && data[i] <= high)) continue;
    const T place = (data[i] - low) * limit / (high - low);
    ++counts.data()[place < limit ? static_cast<int64_t>(place) : bins - 1];
  }
}

struct Histc {
  static constexpr auto kOp = "aten::histc";
  static Tensor Plan(Call call, Tensor self, int64_t bins, double min,
                     double max) {
    call.Check(bins > 0, "bins must be > 0, but got ", bins);
    call.Check(
        min == max || (__builtin_isfinite(min) && __builtin_isfinite(max)),
        "range of [", min, ", ", max, "] is not finite");
    call.Check(min <= max, "max must be larger than min");
    // Unlike the CPU, accelerators accept integers here, and libraries rely on
    // that.
    call.CheckDtype(kNumbers, self.dtype());
    const Dtype type =
        IsFloat(self.dtype()) ? LaneType(self.dtype()) : kCardlessF64;
    const Tensor values = call.Flatten(call.Cast(self, type));
    const Tensor counts = call.Temporary(kCardlessI64, {bins});
    call.Dispatch<kWideFloats>(values.dtype(), [&]<typename T>() {
      Launch(
          call,
          [min, max](Run run, auto... views) {
            FillHistogram<T>(run, min, max, views...);
          },
          Reads(values), Writes(counts));
    });
    // The host waits here, because callers expect this call itself to raise the
    // error for a range that is not finite.
    if (min == max) call.ReadCount(counts, self.numel());
    return call.Copy(call.Result(0, self.dtype(), {bins}), counts);
  }
};

}  // namespace

CARDLESS_EXPORT(Histc);

}  // namespace cardless
