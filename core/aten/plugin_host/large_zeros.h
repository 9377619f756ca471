// Zeroes a large tensor without taking the host's memory, so that a cache
// which fills the card costs only the part of it that is used.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_LARGE_ZEROS_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_LARGE_ZEROS_H_

#include "sim/launch.h"

namespace cardless::aten {

// Gives `launch` such a kernel and returns true, if it is a pointwise launch
// that fills a large, dense tensor with zeros.
bool PlanLargeZeros(sim::Launch& launch);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_LARGE_ZEROS_H_
