// Philox generators. The state is a seed and an offset, as on the card.

#ifndef CARDLESS_CORE_ATEN_DEVICE_GENERATOR_H_
#define CARDLESS_CORE_ATEN_DEVICE_GENERATOR_H_

#include <ATen/core/Generator.h>
#include <c10/core/Device.h>

#include <cstdint>

#include "sim/launch.h"

namespace cardless::aten {

const at::Generator& DefaultGenerator(c10::DeviceIndex device);
at::Generator NewGenerator(c10::DeviceIndex device);

// Takes one launch's random numbers, however many, from `generator`, or from
// the device's own if that is undefined.
sim::Philox ReserveRandom(const at::Generator& generator,
                          c10::DeviceIndex device);

// Returns the first word of the sequence that `philox` reserved.
uint32_t FirstRandomWord(sim::Philox philox);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_GENERATOR_H_
