// A check of a tensor's values that does not make the host wait.

#ifndef CARDLESS_OPS_LIB_COMMON_INTERVAL_H_
#define CARDLESS_OPS_LIB_COMMON_INTERVAL_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Queues a check that every element lies in [low, high]. A NaN fails the check.
// `message` has to be a string literal, because the kernel keeps the pointer.
inline void CheckInterval(Call call, Tensor tensor, float low, float high,
                          const char* message) {
  if (const Value scalar = tensor; scalar.is_number()) {
    const double value = scalar.number();
    return call.Check(value >= low && value <= high, message, ", but got ",
                      value);
  }
  const Dtype type =
      tensor.dtype() == kCardlessF64 ? kCardlessF64 : kCardlessF32;
  call.Dispatch<kWideFloats>(type, [&]<typename T>() {
    const auto kernel = [=](Run run, View<const T> vector) {
      const T* values = vector.data();
      const auto is_inside = [=](T value) {
        return (value >= low) & (value <= high);
      };
      // The loop has no early exit, so that the compiler can vectorize it.
      int all_inside = 1;
      for (int64_t i = 0, size = vector.size(0); i < size; ++i)
        all_inside &= is_inside(values[i]);
      if (all_inside) return;
      while (is_inside(*values)) ++values;
      run.Fail(kCardlessRuntimeError, message, ", but got ", *values);
    };
    Launch(call, kernel, Reads(call.Flatten(call.Cast(tensor, type))));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_INTERVAL_H_
