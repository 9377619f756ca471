// The plans of fractional max pooling. The windows are a fractional number of
// pixels apart. Their starts are rounded down after a random shift, which
// differs for each plane and axis.

#ifndef CARDLESS_OPS_ATEN_POOLING_FRACTIONAL_H_
#define CARDLESS_OPS_ATEN_POOLING_FRACTIONAL_H_

#include <array>
#include <cstdint>

#include "ops/aten/pooling/maxima.h"
#include "ops/aten/pooling/scatter.h"
#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct ShiftedWindow {
  void MoveTo(Run run, Row<const double> samples) {
    shift = samples[sample];
    if (__builtin_isfinite(shift)) return;
    run.Fail(kCardlessRuntimeError, "_random_samples must be finite, but got ",
             shift);
  }

  Span At(int64_t output) const {
    const auto last = static_cast<double>(inputs - taps);
    if (output == outputs - 1) return {inputs - taps, taps};
    const double spacing =
        Round(Round(last) / Round(static_cast<double>(outputs - 1)));
    const auto start = [&](double at) {
      return __builtin_trunc(Round(at * spacing));
    };
    const double first =
        start(Round(Round(static_cast<double>(output)) + shift)) - start(shift);
    return {static_cast<int64_t>(Clamp(first, 0.0, last)), taps};
  }

  // Rounds to the input's dtype. The CPU does so after each step, and that
  // rounding decides which pixels a window covers.
  [[gnu::noinline]] double Round(double value) const {
    VisitDtype<kFloats>(dtype,
                        [&]<typename T>() { value = CastElement<T>(value); });
    return value;
  }

  int64_t inputs = 1;
  int64_t taps = 1;
  int64_t outputs = 1;
  Dtype dtype = kCardlessF64;
  int sample = 0;
  double shift = 0;
};

inline Axes<ShiftedWindow> FractionalWindows(Call call, Tensor input, int dims,
                                             const Shape& kernel,
                                             const Shape& output_size) {
  CheckLength(call, "kernel_size", kernel, dims);
  CheckLength(call, "output_size", output_size, dims);
  CheckImages(call, input, dims);
  call.CheckDtype(kFloats, input.dtype());
  // On the CPU the 3-D operator needs one more input pixel than the 2-D one,
  // and reads its random samples in the opposite order.
  const bool planar = dims == 2;
  return MakeAxes(dims, [&](int i) {
    const int64_t inputs = input.size(i - dims);
    call.Check(kernel[i] > 0 && output_size[i] >= 0,
               "kernel_size must be greater than zero and output_size "
               "non-negative, but got ",
               kernel, " and ", output_size);
    call.Check(output_size[i] <= inputs - kernel[i] + (planar ? 1 : 0),
               "a pool of size ", kernel,
               " is too large relative to the input of shape ", input.sizes(),
               " for the output size ", output_size);
    return ShiftedWindow{inputs, kernel[i], output_size[i], input.dtype(),
                         planar ? 1 - i : i};
  });
}

template <int kDims>
struct FractionalMaxPooling {
  static std::array<Tensor, 2> Plan(Call call, Tensor self,
                                    const Shape& kernel_size,
                                    const Shape& output_size, Tensor samples) {
    const auto windows =
        FractionalWindows(call, self, kDims, kernel_size, output_size);
    const int64_t batch = self.rank() == kDims + 2 ? self.size(0) : 1;
    const Shape needed = {batch, self.size(-1 - kDims), kDims};
    if (batch > 0) {
      call.CheckSameDtype(self, samples);
      call.Check(samples.rank() == 3 && samples.size(0) >= batch &&
                     samples.sizes().From(1) == needed.From(1),
                 "Expect _random_samples of shape ", needed,
                 ", or with a larger batch, but got ", samples.sizes());
    }
    return PoolMaxima(call, Images(call, kDims), self, kDims, windows,
                      call.Cast(samples, kCardlessF64));
  }
};

template <int kDims>
struct FractionalMaxPoolingBackward {
  static Tensor Plan(Call call, Tensor grad, Tensor self,
                     const Shape& kernel_size, const Shape& output_size,
                     Tensor indices) {
    const auto windows =
        FractionalWindows(call, self, kDims, kernel_size, output_size);
    return MaximaGradient(call, Images(call, kDims), grad, self, indices,
                          OutputSizes(self, kDims, windows));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_POOLING_FRACTIONAL_H_
