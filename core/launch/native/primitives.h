// Chooses the primitives of the architecture that is being compiled for.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_PRIMITIVES_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_PRIMITIVES_H_

#include "core/launch/native/portable.h"
#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

#ifdef CARDLESS_USES_X86
#include "core/launch/x86/primitives.h"
#endif

namespace cardless::launch {
inline namespace CARDLESS_ISA {

#ifdef CARDLESS_USES_X86
using Primitives = X86Primitives;
#else
using Primitives = PortablePrimitives;
#endif

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_PRIMITIVES_H_
