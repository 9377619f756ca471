#ifndef CARDLESS_CORE_ATEN_AUTOCAST_H_
#define CARDLESS_CORE_ATEN_AUTOCAST_H_

#include <cstdint>
#include <string>
#include <vector>

namespace cardless::aten {

// What autocast does to an op's floating-point tensors on the device.
enum class AutocastPolicy : uint8_t {
  kLower,          // Casts them to the autocast dtype.
  kFloat32,        // Casts them to float32.
  kFloat32Result,  // Sets the op's `dtype` argument, unless the caller did.
  kWidest,         // Casts them to the widest of their dtypes.
  kUnsafe,         // Raises.
};

// `overloads` are of aten, such as "softmax.int". The lists are the vendor's.
void RegisterAutocast(AutocastPolicy policy,
                      const std::vector<std::string>& overloads);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_AUTOCAST_H_
