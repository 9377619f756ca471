#include "core/launch/native.h"

#include "core/launch/native/convert.h"
#include "core/launch/native/gemm.h"
#include "core/launch/native/winograd.h"

namespace cardless::launch {

template <>
const NativeKernels& NativeKernelsFor<kThisIsa>() {
  static constexpr NativeKernels kKernels = {
      Convert,       Transpose,           Interleave,      Gemm,
      Dot,           MultiplyInRegisters, WinogradWeights, WinogradInput,
      WinogradOutput};
  return kKernels;
}

}  // namespace cardless::launch
