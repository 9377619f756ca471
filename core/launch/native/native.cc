#include "core/launch/native.h"

#include "core/launch/native/convert.h"
#include "core/launch/native/gemm.h"

namespace cardless::launch {

template <>
const NativeKernels& NativeKernelsFor<kThisIsa>() {
  static constexpr NativeKernels kKernels = {
      Convert, Transpose, Interleave, Gemm, Dot, MultiplyInRegisters};
  return kKernels;
}

}  // namespace cardless::launch
