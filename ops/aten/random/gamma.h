// Samples the gamma distribution, for _standard_gamma and _sample_dirichlet.

#ifndef CARDLESS_OPS_ATEN_RANDOM_GAMMA_H_
#define CARDLESS_OPS_ATEN_RANDOM_GAMMA_H_

#include <numbers>

#include "core/plugin/kernel.h"
#include "ops/aten/random/rejection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// This is the method of Marsaglia and Tsang.
inline double SampleGamma(ElementStream& stream, double shape) {
  if (shape <= 0) return 0;
  if (!__builtin_isfinite(shape)) return shape;
  const double boost = shape < 1 ? __builtin_pow(stream.Unit(), 1 / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  const double c = 1 / __builtin_sqrt(9 * d);
  while (true) {
    const double radius = __builtin_sqrt(-2 * __builtin_log(stream.Unit()));
    const double normal =
        radius * __builtin_cos(2 * std::numbers::pi * stream.Unit());
    const double root = 1 + c * normal;
    const double v = root * root * root;
    if (v <= 0) continue;
    const double unit = stream.Unit();
    const double square = normal * normal;
    // The first test implies the second, and mostly saves its logarithms.
    if (unit < 1 - 0.0331 * square * square ||
        __builtin_log(unit) < square / 2 + d * (1 - v + __builtin_log(v))) {
      return boost * d * v;
    }
  }
}

// Returns the least positive normal number of `dtype`. Samples are clamped to
// it, so that their logarithm and their density are finite.
constexpr double LeastNormal(Dtype dtype) {
  return LimitsOf(dtype).tiniest / LimitsOf(dtype).epsilon;
}

inline Tensor DrawGamma(Call call, Tensor result, Tensor shapes) {
  const auto sample = [least = LeastNormal(result.dtype())](
                          ElementStream& stream, double shape) {
    const double value = SampleGamma(stream, shape);
    return value < least ? least : value;
  };
  return SampleEach(call, result, sample, shapes);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RANDOM_GAMMA_H_
