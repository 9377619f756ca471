// The interpolation filters. Each gives a weight as a function of the distance
// from a pixel, and applies only to distances up to kRadius.

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_FILTERS_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_FILTERS_H_

#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Triangle {
  static constexpr int kRadius = 1;
  static double Weight(double distance) { return 1 - distance; }
};

// Keys' cubic convolution kernel, with the parameter a = -kQuarters / 4.
template <int kQuarters>
struct KeysCubic {
  static constexpr int kRadius = 2;
  static constexpr double kA = -kQuarters / 4.0;

  static double Weight(double d) {
    return d <= 1 ? 1 + d * d * ((kA + 2) * d - (kA + 3))
                  : kA * (d - 1) * (d - 2) * (d - 2);
  }
  static double Slope(double d) {
    return d <= 1 ? d * (3 * (kA + 2) * d - 2 * (kA + 3))
                  : kA * (d - 2) * (3 * d - 4);
  }
};
using Cubic = KeysCubic<3>;
using CatmullRom = KeysCubic<2>;

struct Lanczos {
  static constexpr int kRadius = 3;
  static double Weight(double distance) {
    if (distance == 0) return 1;
    const double angle = distance * __builtin_acos(-1.0);
    return kRadius * __builtin_sin(angle) * __builtin_sin(angle / kRadius) /
           (angle * angle);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RESAMPLING_FILTERS_H_
