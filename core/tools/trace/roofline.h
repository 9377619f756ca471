#ifndef CARDLESS_CORE_TOOLS_TRACE_ROOFLINE_H_
#define CARDLESS_CORE_TOOLS_TRACE_ROOFLINE_H_

#include <optional>

#include "sim/chip.h"
#include "sim/launch.h"

namespace cardless::tools::trace {

// Whether the launch copies between the host and a device.
bool IsTransfer(const sim::Launch& launch);

// Estimates the seconds that the card would take: a fixed cost, plus the longer
// of the arithmetic and the memory traffic. Gives nothing for a chip with no
// published rates.
std::optional<double> Estimate(const sim::Chip& chip,
                               const sim::Launch& launch);

}  // namespace cardless::tools::trace

#endif  // CARDLESS_CORE_TOOLS_TRACE_ROOFLINE_H_
