// This file is compiled for AVX2 and for AVX-512.

#include "core/aten/plugin_host/sleef.h"

#include <immintrin.h>
#include <sleef.h>

#include <cstdint>
#include <initializer_list>

#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

// Names a function's versions for float and for double, in the widest vectors.
#ifdef __AVX512F__
#define SLEEF_PAIR(name, ulps) Sleef_##name##f16_##ulps, Sleef_##name##d8_##ulps
#else
#define SLEEF_PAIR(name, ulps) Sleef_##name##f8_##ulps, Sleef_##name##d4_##ulps
#endif

namespace cardless::aten {
namespace {

#ifdef __AVX512F__
constexpr CardlessFeature kBuild = kCardlessFeatureAvx512;
bool IsAnySet(auto mask) {
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask)) != 0;
}
#else
constexpr CardlessFeature kBuild = kCardlessFeatureAvx2;
bool IsAnySet(auto mask) {
  return _mm256_movemask_ps(reinterpret_cast<__m256>(mask)) != 0;
}
#endif

template <typename T, auto kFunction>
void OnVectors(void* a, const void* b, int64_t count) {
  using Vector [[gnu::vector_size(CARDLESS_REGISTER_BYTES), gnu::may_alias]] =
      T;
  auto* first = static_cast<Vector*>(a);
  const auto* second = static_cast<const Vector*>(b);
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  for (int64_t i = 0; i * kLanes < count; ++i) {
    if constexpr (requires { kFunction(*first); }) {
      first[i] = kFunction(first[i]);
    } else {
      first[i] = kFunction(first[i], second[i]);
    }
  }
}

template <auto kSingle, auto kDouble>
CardlessLaneFunction Choose(CardlessDtype type) {
  return type == kCardlessF32 ? OnVectors<float, kSingle>
                              : OnVectors<double, kDouble>;
}

// SLEEF chooses its range reduction by the largest angle in a vector, so a
// result's last bit would depend on its neighbours. `kLimits` are the
// magnitudes at which the method changes, the greatest first.
template <auto kFunction, auto... kLimits>
constexpr auto kLaneByLane = [](auto angles) {
  using Vector = decltype(angles);
  Vector results = kFunction(angles);
  for (const auto limit : {kLimits...}) {
    const auto is_below = angles < limit && angles > -limit;
    if (IsAnySet(is_below) && IsAnySet(~is_below))
      results = is_below ? kFunction(is_below ? angles : Vector{}) : results;
  }
  return results;
};

template <auto kSingle, auto kDouble>
CardlessLaneFunction ChooseForAngles(CardlessDtype type) {
  return Choose<kLaneByLane<kSingle, 125.0F>, kLaneByLane<kDouble, 1e14, 15.0>>(
      type);
}

// While a quotient is below 2^24, double precision computes the remainder of
// two floats exactly. Other lanes go to the C library, whose fmod is a loop.
void RemainderOfFloats(void* a, const void* b, int64_t count) {
  using Floats
      [[gnu::vector_size(CARDLESS_REGISTER_BYTES / 2), gnu::may_alias]] = float;
  using Doubles = Register<double>;
  constexpr int64_t kLanes = sizeof(Floats) / sizeof(float);
  for (int64_t i = 0; i * kLanes < count; ++i) {
    Floats& result = static_cast<Floats*>(a)[i];
    const Floats divisors = static_cast<const Floats*>(b)[i];
    const auto x = __builtin_convertvector(result, Doubles);
    const auto y = __builtin_convertvector(divisors, Doubles);
    const Doubles quotients = x / y;
    const auto is_easy =
        quotients < 0x1p24 && quotients > -0x1p24 && y - y == 0;
    const Doubles rest =
        x - Simd::Apply<kCardlessRound, double, kCardlessToZero>(quotients) * y;
    // A remainder of zero keeps the sign of the dividend.
    result = __builtin_convertvector(rest == 0 ? x * 0 : rest, Floats);
    for (int lane = 0; lane < kLanes && IsAnySet(~is_easy); ++lane) {
      if (is_easy[lane] == 0)
        result[lane] =
            __builtin_fmodf(static_cast<float>(x[lane]), divisors[lane]);
    }
  }
}

}  // namespace

// SLEEF's fmod, sinh, cosh, asinh and acosh are left out, because they overflow
// too early.
template <>
CardlessLaneFunction FindInSleef<kBuild>(CardlessFunction function,
                                         CardlessDtype type) {
  switch (function) {
    case kCardlessAcos:
      return Choose<SLEEF_PAIR(acos, u10)>(type);
    case kCardlessAsin:
      return Choose<SLEEF_PAIR(asin, u10)>(type);
    case kCardlessAtan:
      return Choose<SLEEF_PAIR(atan, u10)>(type);
    case kCardlessAtan2:
      return Choose<SLEEF_PAIR(atan2, u10)>(type);
    case kCardlessAtanh:
      return Choose<SLEEF_PAIR(atanh, u10)>(type);
    case kCardlessCos:
      return ChooseForAngles<SLEEF_PAIR(cos, u10)>(type);
    case kCardlessErf:
      return Choose<SLEEF_PAIR(erf, u10)>(type);
    case kCardlessErfc:
      return Choose<SLEEF_PAIR(erfc, u15)>(type);
    case kCardlessExp2:
      return Choose<SLEEF_PAIR(exp2, u10)>(type);
    case kCardlessFmod:
      return type == kCardlessF32 ? RemainderOfFloats : nullptr;
    case kCardlessHypot:
      return Choose<SLEEF_PAIR(hypot, u05)>(type);
    case kCardlessLgamma:
      return Choose<SLEEF_PAIR(lgamma, u10)>(type);
    case kCardlessLog10:
      return Choose<SLEEF_PAIR(log10, u10)>(type);
    case kCardlessLog2:
      return Choose<SLEEF_PAIR(log2, u10)>(type);
    case kCardlessPow:
      return Choose<SLEEF_PAIR(pow, u10)>(type);
    case kCardlessSin:
      return ChooseForAngles<SLEEF_PAIR(sin, u10)>(type);
    case kCardlessTan:
      return ChooseForAngles<SLEEF_PAIR(tan, u10)>(type);
    default:
      return nullptr;
  }
}

}  // namespace cardless::aten
