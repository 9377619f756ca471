// The parts of RegisterDevice(). Nothing registers itself when the library is
// loaded, since another backend may own the device type.

#ifndef CARDLESS_CORE_ATEN_REGISTRATION_H_
#define CARDLESS_CORE_ATEN_REGISTRATION_H_

#include <c10/core/DispatchKey.h>

#include <string>

namespace torch {
class Library;
}  // namespace torch

namespace cardless::aten {

// Makes PyTorch's PrivateUse1 device the simulated card. Starts nothing.
void RegisterDevice();

// It is never destroyed, which would undo what it registered.
torch::Library& NewLibrary(
    const std::string& name_space,
    c10::DispatchKey key = c10::DispatchKey::PrivateUse1);

void RegisterGuard();
void RegisterAllocator();
void RegisterTensorOps(torch::Library& aten);
void RegisterTransfers(torch::Library& aten);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_REGISTRATION_H_
