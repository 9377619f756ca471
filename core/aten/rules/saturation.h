// A chip without infinities and NaNs saturates its results instead.

#ifndef CARDLESS_CORE_ATEN_RULES_SATURATION_H_
#define CARDLESS_CORE_ATEN_RULES_SATURATION_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

namespace cardless::aten {

// In stream order, turns each infinity into the largest value, and NaN into 0.
void Saturate(const c10::FunctionSchema& schema,
              c10::ArrayRef<c10::IValue> results);

// Whether a launch has saturated a value since the flag was last cleared.
bool ReadOverflowFlag(c10::DeviceIndex device, bool clears);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_RULES_SATURATION_H_
