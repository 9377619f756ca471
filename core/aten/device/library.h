#ifndef CARDLESS_CORE_ATEN_DEVICE_LIBRARY_H_
#define CARDLESS_CORE_ATEN_DEVICE_LIBRARY_H_

#include <c10/core/DispatchKey.h>

#include <string>

namespace torch {
class Library;
}

namespace cardless::aten {

// A library for registering kernels. It is never destroyed, since that would
// undo its registrations.
torch::Library& NewLibrary(
    const std::string& name_space,
    c10::DispatchKey key = c10::DispatchKey::PrivateUse1);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_LIBRARY_H_
