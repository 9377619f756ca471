// Vectorized maths functions, from the SLEEF library that comes with libtorch.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_SLEEF_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_SLEEF_H_

#include "core/plugin/abi.h"

namespace cardless::aten {

// What the CPU needs for the functions that FindInSleef() gives.
inline constexpr CardlessFeatures kSleefFeatures = kCardlessFeatureAvx2;

// Gives null for a function that SLEEF lacks.
CardlessLaneFunction FindInSleef(CardlessFunction function, CardlessDtype type);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_SLEEF_H_
