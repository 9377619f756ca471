#ifndef CARDLESS_CORE_ATEN_DEVICE_LIBRARY_H_
#define CARDLESS_CORE_ATEN_DEVICE_LIBRARY_H_

#include <ATen/core/operator_name.h>
#include <c10/core/DispatchKey.h>

#include <string>

namespace c10 {
class KernelFunction;
}

namespace torch {
class Library;
}

namespace cardless::aten {

// A library for registering kernels. It is never destroyed, since that would
// undo its registrations.
torch::Library& NewLibrary(
    const std::string& name_space,
    c10::DispatchKey key = c10::DispatchKey::PrivateUse1);

// Registers one kernel for good. It takes half the time of a library, which
// parses the name, and `import torch` waits for thousands of these. The
// caller holds Python's GIL.
void RegisterKernel(const c10::OperatorName& name, c10::DispatchKey key,
                    c10::KernelFunction kernel);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_LIBRARY_H_
