// Vectorized maths functions, from the SLEEF library that comes with libtorch.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_SLEEF_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_SLEEF_H_

#include "core/plugin/abi.h"

namespace cardless::aten {

// Gives null for a function that SLEEF lacks. Only a CPU with `kFeature` may
// call this.
template <CardlessFeature kFeature>
CardlessLaneFunction FindInSleef(CardlessFunction function, CardlessDtype type);

template <>
CardlessLaneFunction FindInSleef<kCardlessFeatureAvx2>(
    CardlessFunction function, CardlessDtype type);
template <>
CardlessLaneFunction FindInSleef<kCardlessFeatureAvx512>(
    CardlessFunction function, CardlessDtype type);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_SLEEF_H_
