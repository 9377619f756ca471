// The builds of native/native.cc for x86-64, beside the baseline. There is one
// for each ISA in core/plugin/build_defs.bzl.

#ifndef CARDLESS_CORE_LAUNCH_X86_BUILDS_H_
#define CARDLESS_CORE_LAUNCH_X86_BUILDS_H_

#include "core/launch/native.h"
#include "core/plugin/abi.h"

namespace cardless::launch {

inline constexpr CardlessFeatures kAvx2Build = kCardlessFeatureAvx2;
inline constexpr CardlessFeatures kAvx512Build =
    kAvx2Build | kCardlessFeatureAvx512;

template <>
const NativeKernels& NativeKernelsBuiltFor<kAvx2Build>();
template <>
const NativeKernels& NativeKernelsBuiltFor<kAvx512Build>();

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_X86_BUILDS_H_
