// Helpers for sampling the Poisson and binomial distributions. They use
// Hörmann's transformed rejection methods (1993), or inversion by a search from
// 0 if the mean is small.

#ifndef CARDLESS_OPS_ATEN_RANDOM_COUNTS_H_
#define CARDLESS_OPS_ATEN_RANDOM_COUNTS_H_

#include "ops/aten/random/rejection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The constants of the rejection methods are valid for means of at least this.
inline constexpr double kLargeMean = 10;

// Returns log(k!). C's lgamma writes to a global variable, so it is not
// thread-safe.
inline double LogFactorial(double k) {
  // A small k is first raised to 16, where Stirling's series is accurate.
  double product = 1;
  while (k < 16) product *= ++k;
  constexpr double kLogRootTwoPi = 0.91893853320467274178;
  const double r = 1 / (k * k);
  return (k + 0.5) * __builtin_log(k) - k + kLogRootTwoPi +
         (1.0 / 12 - (1.0 / 360 - r / 1260) * r) / k - __builtin_log(product);
}

// Samples by inversion. `mass` is the probability of 0, and `ratio(k)` is the
// probability of k divided by that of k - 1.
double SearchFromZero(ElementStream& stream, double mass, auto ratio) {
  double count = 0;
  double rest = stream.Unit();
  while (rest > mass) {
    rest -= mass;
    mass *= ratio(count + 1);
    // Rounding may leave part of the draw over when the masses run out.
    if (mass <= 0) break;
    ++count;
  }
  return count;
}

// The hat function of transformed rejection: an invertible curve that bounds
// the probability mass function from above.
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
  // Below this bound, a draw near the center is accepted without the full test.
  double squeeze;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RANDOM_COUNTS_H_
