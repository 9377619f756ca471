#ifndef CARDLESS_CORE_ATEN_DISPATCH_AUTOCAST_H_
#define CARDLESS_CORE_ATEN_DISPATCH_AUTOCAST_H_

#include <cstdint>
#include <string>
#include <vector>

namespace cardless::aten {

// What autocast does to an op's floating-point tensors on the device.
enum class AutocastPolicy : uint8_t {
  kLower,          // Casts them to the autocast dtype.
  kFloat32,        // Casts them to float32.
  kFloat32Result,  // Sets the op's `dtype` argument, unless the caller did.
  kFloat32Inside,  // As kFloat32; the results get the first one's dtype back.
  kWidest,         // Casts them to the widest of their dtypes.
  kUnsafe,         // Raises.
};

// `overloads` are names such as "softmax.int", in aten unless they have a
// namespace. An operator may be listed here before its plugin is loaded.
void RegisterAutocast(AutocastPolicy policy,
                      const std::vector<std::string>& overloads);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_AUTOCAST_H_
