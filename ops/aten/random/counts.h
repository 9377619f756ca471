// Sampling a distribution of counts, by Hörmann's two methods of transformed
// rejection (1993), or by a search from 0 if the mean is small.

#ifndef CARDLESS_OPS_ATEN_RANDOM_COUNTS_H_
#define CARDLESS_OPS_ATEN_RANDOM_COUNTS_H_

#include "ops/aten/random/rejection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// From this mean on, the methods' constants are valid.
inline constexpr double kLargeMean = 10;

// C's lgamma writes to a global, so threads cannot share it.
inline double LogFactorial(double k) {
  // Up to where Stirling's series is good.
  double product = 1;
  while (k < 16) product *= ++k;
  constexpr double kLogRootTwoPi = 0.91893853320467274178;
  const double r = 1 / (k * k);
  return (k + 0.5) * __builtin_log(k) - k + kLogRootTwoPi +
         (1.0 / 12 - (1.0 / 360 - r / 1260) * r) / k - __builtin_log(product);
}

// `mass` is that of 0, and `ratio(k)` is the mass of k over that of k - 1.
double SearchFromZero(ElementStream& stream, double mass, auto ratio) {
  double count = 0;
  double rest = stream.Unit();
  while (rest > mass) {
    rest -= mass;
    mass *= ratio(count + 1);
    if (mass <= 0) break;  // Rounding has left some of the draw over.
    ++count;
  }
  return count;
}

// A curve that lies above a distribution's mass, and can be inverted.
struct Hat {
  double Sample(ElementStream& stream, double last, auto log_mass) const {
    while (true) {
      const double u = stream.Unit() - 0.5;
      const double v = stream.Unit();
      const double margin = 0.5 - __builtin_fabs(u);
      const double count = __builtin_floor((2 * a / margin + b) * u + center);
      if (count < 0 || count > last) continue;
      if ((margin >= 0.07 && v <= squeeze) ||
          __builtin_log(v * height / (a / (margin * margin) + b)) <=
              log_mass(count)) {
        return count;
      }
    }
  }

  double a;
  double b;
  double center;
  double height;
  double squeeze;  // Below it, a draw near the center needs no test.
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RANDOM_COUNTS_H_
