#include "core/aten/plugin_host/sleef.h"

#include <immintrin.h>
#include <sleef.h>

#include <cstdint>
#include <initializer_list>

namespace cardless::aten {
namespace {

template <typename T, auto kFunction>
void OnVectors(void* a, const void* b, int64_t count) {
  using Vector [[gnu::vector_size(32), gnu::may_alias]] = T;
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
    const int bits = _mm256_movemask_ps(reinterpret_cast<__m256>(is_below));
    if (bits != 0 && bits != 0xFF)
      results = is_below ? kFunction(is_below ? angles : Vector{}) : results;
  }
  return results;
};

template <auto kSingle, auto kDouble>
CardlessLaneFunction ChooseForAngles(CardlessDtype type) {
  return Choose<kLaneByLane<kSingle, 125.0F>, kLaneByLane<kDouble, 1e14, 15.0>>(
      type);
}

}  // namespace

// SLEEF's fmod, sinh, cosh, asinh and acosh are left out, because they overflow
// too early.
CardlessLaneFunction FindInSleef(CardlessFunction function,
                                 CardlessDtype type) {
  switch (function) {
    case kCardlessAcos:
      return Choose<Sleef_acosf8_u10, Sleef_acosd4_u10>(type);
    case kCardlessAsin:
      return Choose<Sleef_asinf8_u10, Sleef_asind4_u10>(type);
    case kCardlessAtan:
      return Choose<Sleef_atanf8_u10, Sleef_atand4_u10>(type);
    case kCardlessAtan2:
      return Choose<Sleef_atan2f8_u10, Sleef_atan2d4_u10>(type);
    case kCardlessAtanh:
      return Choose<Sleef_atanhf8_u10, Sleef_atanhd4_u10>(type);
    case kCardlessCos:
      return ChooseForAngles<Sleef_cosf8_u10, Sleef_cosd4_u10>(type);
    case kCardlessErf:
      return Choose<Sleef_erff8_u10, Sleef_erfd4_u10>(type);
    case kCardlessErfc:
      return Choose<Sleef_erfcf8_u15, Sleef_erfcd4_u15>(type);
    case kCardlessExp2:
      return Choose<Sleef_exp2f8_u10, Sleef_exp2d4_u10>(type);
    case kCardlessHypot:
      return Choose<Sleef_hypotf8_u05, Sleef_hypotd4_u05>(type);
    case kCardlessLgamma:
      return Choose<Sleef_lgammaf8_u10, Sleef_lgammad4_u10>(type);
    case kCardlessLog10:
      return Choose<Sleef_log10f8_u10, Sleef_log10d4_u10>(type);
    case kCardlessLog2:
      return Choose<Sleef_log2f8_u10, Sleef_log2d4_u10>(type);
    case kCardlessPow:
      return Choose<Sleef_powf8_u10, Sleef_powd4_u10>(type);
    case kCardlessSin:
      return ChooseForAngles<Sleef_sinf8_u10, Sleef_sind4_u10>(type);
    case kCardlessTan:
      return ChooseForAngles<Sleef_tanf8_u10, Sleef_tand4_u10>(type);
    default:
      return nullptr;
  }
}

}  // namespace cardless::aten
