#include "core/launch/native.h"

#include "core/launch/native_convert.h"
#include "core/launch/native_gemm.h"

namespace cardless::launch {

template <>
const NativeKernels& NativeKernelsFor<kThisIsa>() {
  static constexpr NativeKernels kKernels = {Convert, Transpose, Gemm};
  return kKernels;
}

}  // namespace cardless::launch
