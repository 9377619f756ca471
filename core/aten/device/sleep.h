#ifndef CARDLESS_CORE_ATEN_DEVICE_SLEEP_H_
#define CARDLESS_CORE_ATEN_DEVICE_SLEEP_H_

#include <chrono>

#include "sim/stream.h"

namespace cardless::aten {

// Holds up later work on `stream` for that long, but no other stream.
void Sleep(sim::Stream& stream, std::chrono::nanoseconds time);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_SLEEP_H_
