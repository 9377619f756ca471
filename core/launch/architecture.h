// What an architecture's folder, such as core/launch/x86, has to define. It
// also defines IsaCaps() and HostFeatures() of isa.h.

#ifndef CARDLESS_CORE_LAUNCH_ARCHITECTURE_H_
#define CARDLESS_CORE_LAUNCH_ARCHITECTURE_H_

#include <memory>

#include "core/launch/native.h"
#include "core/plugin/abi.h"
#include "jit/backend.h"

namespace cardless::launch {

// Returns the best build of the precompiled kernels that `features` can run.
const NativeKernels& NativeKernelsFor(CardlessFeatures features);

// Returns null if the JIT cannot generate code for `features`, as on an
// architecture that has no backend. Both compile modes then run precompiled
// code. A backend's vectors are as wide as those of NativeKernelsFor(features),
// and it can compile every GemmConfig of theirs.
std::unique_ptr<const jit::Backend> JitBackendFor(CardlessFeatures features);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_ARCHITECTURE_H_
