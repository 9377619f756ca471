#ifndef CARDLESS_CORE_TRACE_ROOFLINE_H_
#define CARDLESS_CORE_TRACE_ROOFLINE_H_

#include <optional>

#include "sim/chip.h"
#include "sim/launch.h"

namespace cardless::trace {

// Whether it copies between the host and a device.
bool IsTransfer(const sim::Launch& launch);

// The seconds that the card might take: a fixed cost, and the longer of the
// arithmetic and the memory traffic. Nothing where no rate is known.
std::optional<double> Estimate(const sim::Chip& chip,
                               const sim::Launch& launch);

}  // namespace cardless::trace

#endif  // CARDLESS_CORE_TRACE_ROOFLINE_H_
