// Detects an x86-64 CPU's features, and chooses the kernels that suit them.

#include "core/launch/architecture.h"

#include <memory>
#include <span>

#include "core/launch/isa.h"
#include "core/launch/x86/builds.h"
#include "jit/x86/backend.h"

namespace cardless::launch {

std::span<const IsaCap> IsaCaps() {
  // Only some CPUs with AVX-512 have VNNI, so no cap requires it.
  static constexpr IsaCap kCaps[] = {
      {"baseline", 0, 0, kCardlessBaseline},
      {"avx2", kAvx2Build, kAvx2Build, kCardlessAvx2},
      {"avx512", kAvx512Build | kCardlessFeatureAvx512Vnni, kAvx512Build,
       kCardlessAvx512},
      {"avx512_bf16",
       kAvx512Build | kCardlessFeatureAvx512Vnni | kCardlessFeatureAvx512Bf16,
       kAvx512Build | kCardlessFeatureAvx512Bf16, kCardlessAvx512Bf16},
  };
  return kCaps;
}

CardlessFeatures HostFeatures() {
  if (!__builtin_cpu_supports("x86-64-v3")) return 0;
  if (!__builtin_cpu_supports("x86-64-v4")) return kAvx2Build;
  CardlessFeatures features = kAvx512Build;
  if (__builtin_cpu_supports("avx512vnni"))
    features |= kCardlessFeatureAvx512Vnni;
  if (__builtin_cpu_supports("avx512bf16"))
    features |= kCardlessFeatureAvx512Bf16;
  return features;
}

const NativeKernels& NativeKernelsFor(CardlessFeatures features) {
  if ((features & kCardlessFeatureAvx512) != 0)
    return NativeKernelsBuiltFor<kAvx512Build>();
  if ((features & kCardlessFeatureAvx2) != 0)
    return NativeKernelsBuiltFor<kAvx2Build>();
  return NativeKernelsBuiltFor<0>();
}

std::unique_ptr<const jit::Backend> JitBackendFor(CardlessFeatures features) {
  return jit::NewX86Backend(features);
}

}  // namespace cardless::launch
