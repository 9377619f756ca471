#include "core/aten/plugin_host/math_library.h"

#include <ATen/native/Math.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>

#include "core/aten/device/device.h"
#include "core/aten/plugin_host/sleef.h"

namespace cardless::aten {
namespace {

template <typename T>
T Polygamma(int n, T x) {
  return n == 0 ? calc_digamma(x) : n == 1 ? trigamma(x) : calc_polygamma(x, n);
}

// ATen refines its estimate with erf, which has few digits left near 1. Two of
// Newton's steps on the logarithm of erfc restore them.
template <typename T>
T Erfinv(T x) {
  const double rest = 1.0 - std::abs(x);
  double y = std::abs(calc_erfinv(double{x}));
  for (int step = 0; step < 2 && rest > 0 && rest < 0.25; ++step) {
    const double tail = std::erfc(y);
    y += std::log(tail / rest) * tail * std::exp(y * y) /
         (2 * std::numbers::inv_sqrtpi);
  }
  return static_cast<T>(std::copysign(y, x));
}

template <typename T>
[[gnu::always_inline]] inline T Evaluate(CardlessFunction function, T a, T b) {
  switch (function) {
    case kCardlessAcos:
      return std::acos(a);
    case kCardlessAcosh:
      return std::acosh(a);
    case kCardlessAsin:
      return std::asin(a);
    case kCardlessAsinh:
      return std::asinh(a);
    case kCardlessAtan:
      return std::atan(a);
    case kCardlessAtan2:
      return std::atan2(a, b);
    case kCardlessAtanh:
      return std::atanh(a);
    case kCardlessCos:
      return std::cos(a);
    case kCardlessCosh:
      return std::cosh(a);
    case kCardlessDigamma:
      return calc_digamma(a);
    case kCardlessErf:
      return std::erf(a);
    case kCardlessErfc:
      return std::erfc(a);
    case kCardlessErfcx:
      return calc_erfcx(a);
    case kCardlessErfinv:
      return Erfinv(a);
    case kCardlessExp2:
      return std::exp2(a);
    case kCardlessFmod:
      return std::fmod(a, b);
    case kCardlessGammainc:
      return calc_igamma(a, b);
    case kCardlessGammaincc:
      return calc_igammac(a, b);
    case kCardlessHypot:
      return std::hypot(a, b);
    case kCardlessI0:
      return calc_i0(a);
    case kCardlessI0e:
      return calc_i0e(a);
    case kCardlessI1:
      return calc_i1(a);
    case kCardlessI1e:
      return calc_i1e(a);
    case kCardlessLgamma:
      return std::lgamma(a);
    case kCardlessLog10:
      return std::log10(a);
    case kCardlessLog2:
      return std::log2(a);
    case kCardlessLogNdtr:
      return calc_log_ndtr(a);
    case kCardlessNdtri:
      return calc_ndtri(a);
    case kCardlessPolygamma:
      return Polygamma(static_cast<int>(a), b);
    case kCardlessPow:
      return std::pow(a, b);
    case kCardlessSin:
      return std::sin(a);
    case kCardlessSinh:
      return std::sinh(a);
    case kCardlessTan:
      return std::tan(a);
    case kCardlessZeta:
      return zeta(a, b);
    case kCardlessFunctionCount:
      break;
  }
  return NAN;
}

template <typename T, int kFunction>
void OnEachLane(void* a, const void* b, int64_t count) {
  T* lanes = static_cast<T*>(a);
  for (int64_t i = 0; i < count; ++i) {
    lanes[i] = Evaluate(static_cast<CardlessFunction>(kFunction), lanes[i],
                        static_cast<const T*>(b)[i]);
  }
}

template <typename T>
constexpr auto kLaneByLane =
    []<int... kFunction>(std::integer_sequence<int, kFunction...>) {
      return std::array{OnEachLane<T, kFunction>...};
    }(std::make_integer_sequence<int, kCardlessFunctionCount>());

}  // namespace

CardlessLaneFunction FindFunction(CardlessFunction function,
                                  CardlessDtype type) {
  const CardlessFeatures isa = Runtime().settings().isa;
  const CardlessLaneFunction vectorised =
      (isa & kCardlessFeatureAvx512) != 0
          ? FindInSleef<kCardlessFeatureAvx512>(function, type)
      : (isa & kCardlessFeatureAvx2) != 0
          ? FindInSleef<kCardlessFeatureAvx2>(function, type)
          : nullptr;
  if (vectorised != nullptr) return vectorised;
  return (type == kCardlessF32 ? kLaneByLane<float>
                               : kLaneByLane<double>)[function];
}

}  // namespace cardless::aten
